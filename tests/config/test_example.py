"""The example configuration loads, as shipped and with every example switched on."""

import re
from pathlib import Path

import yaml

from monitor.config.load import load_settings
from monitor.config.settings import Settings

EXAMPLE = Path(__file__).parents[2] / "config" / "monitor.yaml"


def switched_on():
    return re.sub(r"^( *)# ", r"\1", EXAMPLE.read_text(encoding="utf-8"), flags=re.MULTILINE)


def test_as_shipped_it_changes_no_default():
    assert load_settings(EXAMPLE) == load_settings()


def test_every_example_loads(tmp_path, monkeypatch):
    secret = tmp_path / "secret"
    secret.write_text("whsec_c2VjcmV0LXNlY3JldC1zZWNyZXQtc2VjcmV0")
    text = re.sub(r"\{file: [^}]+\}", f"{{file: {secret}}}", switched_on())
    for name in re.findall(r"\{env: (\w+)\}", text):
        is_address = re.search("URL|WEBHOOK$", name)
        monkeypatch.setenv(name, "https://example.com/hook" if is_address else secret.read_text())
    file = tmp_path / "monitor.yaml"
    file.write_text(text, encoding="utf-8")

    assert load_settings(file) != load_settings()


def test_every_section_has_an_example():
    assert set(yaml.safe_load(switched_on())) == set(Settings.__struct_encode_fields__)
