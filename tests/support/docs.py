"""Reading the examples out of a page of the docs."""

import re
import shlex
from pathlib import Path

DOCS = Path(__file__).parents[2] / "docs"


def blocks(page, language, replacements=()):
    """The page's code blocks in that language, with the test's own addresses put in."""
    text = (DOCS / page).read_text(encoding="utf-8")
    for example, own in dict(replacements).items():
        assert example in text, example
        text = text.replace(example, own)
    found = re.findall(r"^```(\w*)\n(.*?)^```", text, re.DOTALL | re.MULTILINE)
    return [code for kind, code in found if kind == language]


def commands(page, replacements=()):
    """The arguments of each `monitor` command in the page's shell blocks."""
    lines = "".join(blocks(page, "sh", replacements)).splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("monitor ")]
