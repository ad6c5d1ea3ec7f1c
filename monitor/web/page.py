"""The page as one HTML document, which either asks the API or carries its data with it."""

import base64
import hashlib
import html
from importlib.resources import files
from string import Template

import msgspec

from monitor.web.documents import Document

_SCRIPTS = (
    "dom.js",
    "format.js",
    "chart.js",
    "sources.js",
    "parts.js",
    "overview.js",
    "series.js",
    "main.js",
)


def render_page(title: str, embedded: Document | None = None) -> str:
    """The page's policy lets only its own script and style run, and loads nothing from elsewhere."""
    script, style = "\n".join(map(_asset, _SCRIPTS)), _asset("page.css")
    return Template(_asset("page.html")).substitute(
        title=html.escape(title),
        script=script,
        script_hash=_digest(script),
        style=style,
        style_hash=_digest(style),
        data=msgspec.json.encode(embedded).decode().replace("<", "\\u003c"),
    )


def _asset(name: str) -> str:
    return (files(__package__) / "assets" / name).read_text(encoding="utf-8")


def _digest(text: str) -> str:
    return base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()
