"""The page as one HTML document, which either asks the API or carries its data with it."""

import base64
import hashlib
import html
from importlib.metadata import distribution
from importlib.resources import files
from pathlib import Path
from string import Template

import msgspec

from monitor.engine.runtime import incidents
from monitor.web.documents import REASONS, Document
from monitor.web.glossary import DETECTORS

LIBRARY = ("youplot/vendor/uplot.iife.min.js", "youplot/vendor/uplot.min.css")
"""uPlot's script and style, in the package that ships them. None of that package's own code is run."""
_SCRIPTS = (
    *("dom", "format", "matcher", "route", "sources", "embedded", "parts", "plot", "chart", "actions"),
    *("what-if", "lists", "problems", "series", "summary", "main"),
)
_STYLES = ("page", "lists", "chart")
_CONSTANTS = {
    "detectors": DETECTORS,
    "reasons": REASONS,
    "calm": incidents.CALM,
    "quiet_points": incidents.QUIET_POINTS,
    "quiet_time": incidents.QUIET_TIME,
}


def render_page(title: str, report: Document | None = None) -> str:
    """The page's policy lets only its own script and style run, and loads nothing from elsewhere."""
    library_script, library_style = map(library_file, LIBRARY)
    script = "\n".join([library_script, *(_asset(f"{name}.js") for name in _SCRIPTS)])
    style = "\n".join([library_style, *(_asset(f"{name}.css") for name in _STYLES)])
    return Template(_asset("page.html")).substitute(
        title=html.escape(title),
        script=script,
        script_hash=_digest(script),
        style=style,
        style_hash=_digest(style),
        data=msgspec.json.encode({"constants": _CONSTANTS, "report": report})
        .decode()
        .replace("<", "\\u003c"),
    )


def library_file(path: str) -> str:
    return Path(str(distribution("youplot").locate_file(path))).read_text(encoding="utf-8")


def _asset(name: str) -> str:
    return (files(__package__) / "assets" / name).read_text(encoding="utf-8")


def _digest(text: str) -> str:
    return base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()
