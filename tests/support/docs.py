"""A page's examples, with a test's own addresses put in."""

from dataclasses import replace

from tests.docs.pages import ROOT, blocks_of


def _blocks(page, language, replacements):
    path = ROOT / "docs" / page
    text = path.read_text(encoding="utf-8")
    assert all(example in text for example in replacements), "a test would use an address from the docs"
    for block in blocks_of(path):
        for example, own in dict(replacements).items():
            block = replace(block, text=block.text.replace(example, own))
        if block.language == language:
            yield block


def blocks(page, language, replacements=()):
    return [block.text for block in _blocks(page, language, replacements)]


def commands(page, replacements=()):
    """The arguments of each `monitor` command in the page's shell blocks."""
    written = (words for block in _blocks(page, "sh", replacements) for words, _ in block.commands())
    return [words[1:] for words in written if words[0] == "monitor"]
