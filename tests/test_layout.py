"""The shape of the project: which way imports point, and that the docs hold together."""

import ast
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
LAYERS = [
    {"core"},
    {"config", "detectors"},
    {"decode", "sequence", "shape", "engine", "metrics", "problems"},
    {"pipeline"},
    {"kafka", "files", "prometheus"},
    {"notify"},
    {"web", "store", "tables"},
    {"backtest", "daemon"},
    {"api", "check", "demo"},
    {"cli"},
]
"""A package may import only those of earlier layers."""
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def imported_packages(file):
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.ImportFrom):
            assert not node.level, f"{file} has a relative import"
            names = [f"{node.module}.{alias.name}" for alias in node.names]
        else:
            names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
        yield from (name.split(".")[1] for name in names if name.startswith("monitor."))


def test_imports_point_one_way():
    layer = {package: number for number, packages in enumerate(LAYERS) for package in packages}
    assert {file.parent.name for file in ROOT.glob("monitor/*/__init__.py")} | {"pipeline"} == layer.keys()
    wrong = [
        f"{file.relative_to(ROOT)} imports {other}"
        for package in layer
        for file in [*ROOT.glob(f"monitor/{package}/**/*.py"), *ROOT.glob(f"monitor/{package}.py")]
        for other in imported_packages(file)
        if other != package and layer[other] >= layer[package]
    ]
    assert wrong == []


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.DOTALL | re.MULTILINE)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_lead_somewhere(page):
    for link in re.findall(r"\]\((?!\w+://)([^)\s]+)\)", prose(page)):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link
