"""Every example in the docs is checked against the product, and those marked `run` are run."""

import ast
import doctest
import importlib.util
import json
import re
import shutil
import subprocess
from itertools import groupby
from pathlib import Path

import click
import pytest
import yaml
from click.testing import CliRunner

from monitor.cli import main
from monitor.config.load import load_settings
from monitor.config.settings import Settings
from tests.docs import sample
from tests.docs.pages import PAGES, ROOT, blocks, blocks_of
from tests.support.daemon import TOKEN
from tests.support.forked import ForkedMonitor

SHELL = ("sh", "bash", "console")
OFFLINE = {"replay", "evaluate", "outliers"}
TO_A_DAEMON = {"silence", "relearn", "feedback", "change"}
ADDRESSES = {"--url", "--listen", "--prometheus", "--query", "--brokers"}
SEPARATORS = {"|", "||", "&&", ";", "&", ">", ">>", "<", "2>&1"}


@pytest.fixture
def with_secrets(tmp_path, monkeypatch):
    """Makes the variables and files that a configuration takes its secrets from."""

    def prepared(text):
        secret = tmp_path / "secret"
        secret.write_text("whsec_c2VjcmV0LXNlY3JldC1zZWNyZXQtc2VjcmV0")
        for key, name in re.findall(r"(\w+): \{env: (\w+)\}", text):
            monkeypatch.setenv(
                name, "https://example.com/hook" if key in ("url", "webhook") else secret.read_text()
            )
        return re.sub(r"\{file: [^}]+\}", f"{{file: {secret}}}", text)

    return prepared


@pytest.mark.parametrize("block", blocks("yaml"), ids=str)
def test_configurations_load(block, with_secrets, tmp_path):
    text, trees = with_secrets(block.text), list(yaml.safe_load_all(block.text))
    if "at" in block.marks:
        for key in reversed(block.marks["at"].split(".")):
            text = f"{key}:\n" + re.sub("(?m)^", "  ", text)
    elif "other" in block.marks or not set(Settings.__struct_encode_fields__).intersection(
        map(str, trees[0])
    ):
        assert trees[0], "another program's configuration, which need only be YAML"
        return
    (tmp_path / "monitor.yaml").write_text(text, encoding="utf-8")
    load_settings(tmp_path / "monitor.yaml")


@pytest.mark.parametrize("block", blocks("json", "jsonl", "python"), ids=str)
def test_json_and_python_are_well_formed(block):
    if block.language != "python":
        rest = block.text.strip()
        while rest:
            rest = rest[json.JSONDecoder().raw_decode(rest)[1] :].lstrip()
    elif ">>>" not in block.text:
        ast.parse(block.text)


@pytest.mark.parametrize("block", blocks(*SHELL), ids=str)
def test_commands_use_what_exists(block):
    if block.language != "console":
        subprocess.run(["bash", "-n"], input=block.text.encode(), check=True)
    for words, _ in block.commands():
        for separator, command in groupby(words, SEPARATORS.__contains__):
            if not separator:
                check(list(command))


def check(words):
    while words and (re.match(r"\w+=", words[0]) or words[0] == "sudo"):
        words = words[1:]
    for word in words:
        if re.fullmatch(r"(deploy|config|docs|tests)/[\w./-]+", word):
            assert (ROOT / word).exists(), word
    match words:
        case [program, name, *arguments] if Path(program).name == "monitor" and not name.startswith("-"):
            assert name in main.commands, f"there is no `monitor {name}`"
            try:
                main.commands[name].make_context(name, arguments)
            except click.BadParameter as error:  # the reader's files and variables are not here
                assert isinstance(error.param.type, click.Path) or "$" in error.message, (
                    error.format_message()
                )
        case ["make", target, *_]:
            assert re.search(rf"^{target}:", (ROOT / "Makefile").read_text(), re.MULTILINE), target
        case ["python", "-m", module, *_]:
            assert importlib.util.find_spec(module), module


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    sample.write_files(folder := tmp_path_factory.mktemp("sample"))
    return folder


@pytest.fixture(scope="module")
def daemon(shared_kafka, tmp_path_factory):
    """It has read the sample."""
    kafka = shared_kafka if shared_kafka.running else shared_kafka.start()
    topic, messages = kafka.create_topic(), sample.messages()
    kafka.produce(topic, messages)
    settings = {
        "kafka": {"brokers": kafka.address, "topics": topic, "group": topic},
        "pipeline": {"lateness": "0"},
    }
    with ForkedMonitor(tmp_path_factory.mktemp("daemon"), settings) as monitor:
        monitor.wait_for("monitor_points_total", len(messages))
        yield monitor


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if any("run" in b.marks for b in blocks_of(page))],
    ids=lambda page: page.name,
)
def test_marked_commands_run(page, files, with_secrets, tmp_path, monkeypatch, request):
    shutil.copytree(files, tmp_path / "folder")
    monkeypatch.chdir(tmp_path / "folder")
    printed = ""
    for block in blocks_of(page):
        if "file" in block.marks:
            Path(block.marks["file"]).write_text(with_secrets(block.text), encoding="utf-8")
        for words, shown in block.commands() if "run" in block.marks else ():
            if words[0] != "export":
                printed = run(words, printed, request)
                flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
                assert not shown or doctest.OutputChecker().check_output(shown, printed, flags), printed


def run(words, printed_before, request):
    """`ID` is a sample alert's. After an option, it is the id that the command before printed."""
    program, name, *arguments = words
    assert program == "monitor" and name in OFFLINE | TO_A_DAEMON, f"{words} cannot be run here"
    assert ADDRESSES.isdisjoint(word.partition("=")[0] for word in arguments), "it names a server"
    variables, target = {}, None
    if arguments[-2:-1] == [">"]:
        *arguments, _, target = arguments
    if name in TO_A_DAEMON:
        monitor = request.getfixturevalue("daemon")
        variables = {"MONITOR_LISTEN": monitor.address, "MONITOR_TOKEN": TOKEN}
        if arguments[0] == "ID":
            ended = json.loads(monitor.request("/api/v1/incidents?status=resolved")[1])["incidents"]
            arguments[0] = next(incident["id"] for incident in ended if incident["kind"] == "anomaly")
        elif "ID" in arguments:
            arguments[arguments.index("ID")] = re.findall(r"\b[0-9a-f]{8,}\b", printed_before)[-1]
    result = CliRunner().invoke(main, [name, *arguments], env=variables, catch_exceptions=False)
    assert result.exit_code == 0, f"{' '.join(words)}\n{result.output}"
    if target:
        Path(target).write_text(result.stdout, encoding="utf-8")
    return result.stdout
