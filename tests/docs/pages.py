"""The code blocks of the README, the changelog and the docs. docs/developing.md says how they are tested."""

import re
import shlex
import textwrap
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]

_FENCE = re.compile(r"^( *)```(\w*)([^\n]*)\n(.*?)^\1```", re.MULTILINE | re.DOTALL)


@dataclass(frozen=True)
class Block:
    page: Path
    line: int
    language: str
    marks: dict
    """The words after the language, such as `run` or `file=monitor.yaml`. Readers do not see them."""
    text: str

    def __str__(self):
        return f"{self.page.name}:{self.line}"

    def commands(self):
        """Each command's words, and for a `console` block the output that it shows."""
        text = self.text.replace("\\\n", " ")
        if self.language == "console":
            pairs = re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", text, re.MULTILINE)
        else:
            pairs = [(line, None) for line in _whole_lines(text)]
        return [(words, shown) for line, shown in pairs if (words := shlex.split(line, comments=True))]


def blocks_of(page):
    text = page.read_text(encoding="utf-8")
    return [
        Block(
            page,
            text.count("\n", 0, fence.start()) + 1,
            fence[2],
            dict(word.partition("=")[::2] for word in fence[3].split()),
            textwrap.dedent(fence[4]),
        )
        for fence in _FENCE.finditer(text)
    ]


def blocks(*languages):
    return [block for page in PAGES for block in blocks_of(page) if block.language in languages]


def _whole_lines(text):
    """A quotation may span lines."""
    line = ""
    for part in text.splitlines(keepends=True):
        line += part
        try:
            shlex.split(line, comments=True)
        except ValueError:
            continue
        yield line
        line = ""
    assert not line, f"a quotation does not end: {line}"
