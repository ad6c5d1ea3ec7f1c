"""The examples in the docs and the docstrings run as shown."""

import doctest
import re
import shlex
from pathlib import Path

import yaml
from click.testing import CliRunner

from monitor.api import streaming
from monitor.cli import main
from monitor.config.load import parse_settings

DOCS = Path(__file__).parents[2] / "docs"


def block(page, language):
    return re.search(rf"```{language}\n(.*?)```", (DOCS / page).read_text(encoding="utf-8"), re.DOTALL)[1]


def test_the_python_examples():
    page = doctest.testfile(str(DOCS / "library.md"), module_relative=False, encoding="utf-8")
    for results in (page, doctest.testmod(streaming)):
        assert results.attempted
        assert not results.failed


def test_the_plugin_example_loads():
    (rule,) = parse_settings(yaml.safe_load(block("library.md", "yaml"))).rules
    assert rule.plugins[0].build(0).n_trees == 25


def test_the_command_example(tmp_path, monkeypatch):
    example = re.fullmatch(
        r"\$ cat (\S+)\n(.*)\$ monitor (.*) \| head -2\n(.*)", block("outliers.md", "console"), re.DOTALL
    )
    name, table, command, shown = example.groups()
    monkeypatch.chdir(tmp_path)
    Path(name).write_text(table)
    printed = CliRunner().invoke(main, shlex.split(command)).stdout
    assert doctest.OutputChecker().check_output(shown + "...", printed, doctest.ELLIPSIS)
