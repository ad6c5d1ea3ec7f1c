"""The package works once it is installed, away from the checkout.

Its dependencies are borrowed from the tests' environment, so a separate test checks that they are declared.
"""

import ast
import os
import re
import shutil
import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest

from tests.support.demo import Demo

ROOT = Path(__file__).parents[2]


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree's package as a fresh commit, without what git would ignore."""
    folder = tmp_path_factory.mktemp("repository")
    shutil.copytree(ROOT / "monitor", folder / "monitor")
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / name, folder)
    plain = {"PATH": os.environ["PATH"], "GIT_CONFIG_GLOBAL": os.devnull}
    author = ("-c", "user.name=test", "-c", "user.email=test@example.com")
    for step in (["init"], ["add", "."], ["commit", "--message", "Package"]):
        run("git", *author, *step, cwd=folder, env=plain)
    return folder


def wheel(repository, folder):
    run(
        sys.executable, "-m", "build", "--no-isolation", "--outdir", folder, repository
    )  # by way of the sdist
    return next(folder.glob("*.whl"))


def git_url(repository, folder):
    return f"git+{repository.as_uri()}"


@pytest.mark.parametrize("source", [wheel, git_url])
def test_demo_and_replay_work_when_installed_from(source, repository, tmp_path, monkeypatch):
    site = tmp_path / "site"
    offline = ("--no-deps", "--no-index", "--no-build-isolation", "--no-cache-dir")
    run(sys.executable, "-m", "pip", "install", *offline, "--target", site, source(repository, tmp_path))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(site))
    command = site / "bin" / "monitor"
    assert run(sys.executable, "-c", "import monitor; print(monitor.__file__)").startswith(str(site))

    rows = (f"{1_700_000_000 + 60 * i},{500 if i == 900 else 10 + i * i % 17 / 10}\n" for i in range(1000))
    Path("cpu.csv").write_text("timestamp,value\n" + "".join(rows))
    run(command, "replay", "cpu.csv", "--alerts", "alerts.jsonl", "--report", "report.html")
    assert '"value":500' in Path("alerts.jsonl").read_text()
    assert "<script" in Path("report.html").read_text(encoding="utf-8")

    with Demo(tmp_path, program=[command], until="Planted") as demo:
        assert "<script" in demo.get("/").text
        assert demo.stop() == 0


def test_every_library_that_the_package_imports_is_declared():
    def canonical(requirement):
        return re.sub(r"[-_.]+", "-", re.match(r"[\w.-]+", requirement)[0]).lower()

    imported = set()
    for file in (ROOT / "monitor").rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                imported.update(alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                imported.add(node.module.partition(".")[0])
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = [
        each for name, extra in project["optional-dependencies"].items() if name != "dev" for each in extra
    ]
    declared, providers = set(map(canonical, project["dependencies"] + extras)), packages_distributions()

    libraries = imported - sys.stdlib_module_names - {"monitor"}
    assert {name for name in libraries if declared.isdisjoint(map(canonical, providers[name]))} == set()
