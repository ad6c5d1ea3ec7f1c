"""The page as one HTML document, which either asks the API or carries its data with it."""

import base64
import gzip
import hashlib
import html
from functools import cache
from importlib.metadata import distribution
from importlib.resources import files
from pathlib import Path
from string import Template

import msgspec

from monitor.web.documents import Document

_SIGNALS = {
    "leap": "How far the value is from the points just before, as it looks on the chart.",
    "jump": "How far the value is from the points just before, against the jumps at this time of day.",
    "height": "How far it is from the forecast, as it looks on the chart.",
    "residual": "How far it is outside its range, against the noise at this time of day.",
    "extent": "How far it is from the series' mean.",
    "held": "The least by which its last six points lay outside the range.",
    "brief": "The least by which its last three points lay outside the range.",
    "lasting": "How far it has been outside the range on average, over many points.",
    "stuck": "How long it has stayed plainly on one side of the forecast.",
    "noisy": "How much it varies from point to point.",
    "frozen": "How long the value has not changed.",
    "absent": "How much was expected while the value has been 0.",
}
DETECTORS = {
    "lof": "Local outlier factor: how far this point lies from the series' earlier peaks, against how far "
    "those lie from each other. About 1 is ordinary.",
    "iforest": "Isolation forest: how easily this point is told from the earlier peaks. Below 0.5 is "
    "ordinary, and 1 is the most.",
    "missed": "The share of a daily job that is missing.",
    "plugin": "The highest score of a plug-in detector. Above 1 counts.",
} | {name: f"{meaning} 1 is the series' usual peak." for name, meaning in _SIGNALS.items()}
"""What the page says beside each figure in an event's `detectors`."""

_SCRIPTS = (
    *("dom", "format", "matcher", "route", "sources", "embedded", "parts", "plot", "chart", "actions"),
    *("what-if", "lists", "problems", "series", "summary", "main"),
)
_STYLES = ("page", "lists", "chart")


def render_page(title: str, report: Document | None = None, charts: list[Document] | None = None) -> str:
    """The page's policy lets only its own script and style and the chart library run.

    A report carries the library and its `charts` compressed. The daemon's page asks for both when it must.
    """
    script = "\n".join(_asset(f"{name}.js") for name in _SCRIPTS)
    style = "\n".join(_asset(f"{name}.css") for name in _STYLES)
    data = {"detectors": DETECTORS, "library": library_path(), "report": report}
    if report:
        packed = {"library": packed_library(), "charts": gzip.compress(msgspec.json.encode(charts), 4)}
        data["packed"] = packed
    return Template(_asset("page.html")).substitute(
        title=html.escape(title),
        script=script,
        style=style,
        scripts=f"{_allowed(script.encode())} {_allowed(_library())}",
        styles=f"{_allowed(style.encode())} {_allowed(b'')}",  # the library adds its rules to an empty one
        data=msgspec.json.encode(data).decode().replace("<", "\\u003c"),
    )


def library_path() -> str:
    """With its version, so that browsers may keep it."""
    return f"plotly-{distribution('plotly').version}.js"


@cache
def packed_library() -> bytes:
    return gzip.compress(_library(), 6, mtime=0)


def _library() -> bytes:
    """plotly.js, as its makers' Python package ships it. None of that package's Python is run."""
    return Path(str(distribution("plotly").locate_file("plotly/package_data/plotly.min.js"))).read_bytes()


def _asset(name: str) -> str:
    return (files(__package__) / "assets" / name).read_text(encoding="utf-8")


def _allowed(source: bytes) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source).digest()).decode()}'"
