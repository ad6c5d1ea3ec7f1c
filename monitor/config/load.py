"""Reading settings from a YAML file, with the command line's values laid over them."""

import difflib
import glob
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import yaml

from monitor.config.rules import FiledRule, Rule
from monitor.config.settings import Settings
from monitor.config.types import Section, read_value
from monitor.core.errors import MonitorError

_PROMETHEUS_FLAGS = {"url": "--prometheus URL", "queries": "--query PROMQL"}
_UNQUOTED = "text that begins with {} reads as {}; put it in quotes"
_REMOVED = {"storm_window": "alerts are grouped into problems by their cause"}

Kind = TypeVar("Kind")
Read = Callable[[type, Any], Any]


class _RuleFile(Section, frozen=True, kw_only=True):
    rules: tuple[Rule, ...] = ()


class _Loader(yaml.SafeLoader):
    """Reads only true and false as booleans, leaves dates and clock times as text, refuses repeated keys."""

    def compose_node(self, parent: Any, index: Any) -> Any:
        """An unquoted password may begin like YAML's own syntax. The library's errors would quote it."""
        event = self.peek_event()
        if isinstance(event, yaml.AliasEvent) and event.anchor not in self.anchors:
            raise _fault(_UNQUOTED.format("*", "an alias"), event)
        if isinstance(event, yaml.ScalarEvent):
            if event.tag not in (None, self.DEFAULT_SCALAR_TAG):
                raise _fault(_UNQUOTED.format("!", "a tag"), event)
            if event.anchor and not (event.value or event.style):
                raise _fault(_UNQUOTED.format("&", "an anchor"), event)
        return super().compose_node(parent, index)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict:
        seen = set()
        for key, value in node.value:
            if isinstance(key, yaml.ScalarNode):
                empty = isinstance(value, yaml.ScalarNode) and not (value.value or value.style)
                if node.flow_style and empty:
                    raise _fault("a key has no value; inside {...}, put text with a comma in quotes", key)
                if key.value in seen:
                    raise _fault(f"`{key.value}` is given twice", key)
                seen.add(key.value)
        return super().construct_mapping(node, deep)

    def resolve(self, kind: Any, value: Any, implicit: Any) -> str:
        tag = super().resolve(kind, value, implicit)
        name = tag.rpartition(":")[2]
        surprising = (
            name == "timestamp"
            or (name == "bool" and value.lower() not in ("true", "false"))
            or (name in ("int", "float") and ":" in value)
        )
        return self.DEFAULT_SCALAR_TAG if surprising else tag


def _fault(problem: str, place: Any) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(None, None, problem, place.start_mark)


def load_settings(
    path: Path | None = None, overrides: Mapping[str, Any] | None = None, read: Read = read_value
) -> Settings:
    """Overrides are keyed by dotted path, such as `limits.series`; those that are None are left out."""
    tree = _read(path) if path else {}
    for dotted, value in (overrides or {}).items():
        if value is not None:
            *parents, leaf = dotted.split(".")
            section = tree
            for parent in parents:
                if section.get(parent) is None:
                    section[parent] = {}
                section = section[parent]
                if not isinstance(section, dict):
                    raise MonitorError(f"{path}: `{parent}` must be a mapping")
            section[leaf] = value
    return parse_settings(tree, path or "settings", read)


def parse_settings(
    tree: Mapping[str, Any], source: Path | str = "settings", read: Read = read_value
) -> Settings:
    """`rule_files` are looked for beside the source, if that is a file. Their rules follow its own."""
    settings, rules = _convert(tree, Settings, source, read), []
    folder = source.parent if isinstance(source, Path) else Path()
    for path in dict.fromkeys(path for pattern in settings.rule_files for path in _find(pattern, folder)):
        for number, rule in enumerate(_convert(_read(path), _RuleFile, path, read).rules, 1):
            rules.append(FiledRule(**msgspec.structs.asdict(rule), place=f"rule {number} of {path}"))
    return msgspec.structs.replace(settings, rules=(*settings.rules, *rules)) if rules else settings


def _find(pattern: str, folder: Path) -> list[Path]:
    """A name with no wildcard must exist."""
    names = glob.glob(pattern, root_dir=folder, recursive=True) if glob.has_magic(pattern) else [pattern]
    return [folder / name for name in sorted(names)]


def _convert(tree: Mapping[str, Any], kind: type[Kind], source: Path | str, read: Read) -> Kind:
    try:
        return msgspec.convert(tree, kind, dec_hook=read, strict=False)
    except (msgspec.ValidationError, OverflowError, RuntimeError) as error:  # the last is from `~user`
        raise MonitorError(f"{source}: {_readable(str(error))}") from None


def _read(path: Path) -> dict[str, Any]:
    try:
        tree = yaml.load(path.read_bytes(), _Loader)
    except OSError as error:
        raise MonitorError(f"cannot read the configuration {path}: {error.strerror}") from None
    except yaml.MarkedYAMLError as error:  # its own text quotes the line, which may hold a secret
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise MonitorError(f"{path}, line {line}: {error.problem}") from None
    except (yaml.YAMLError, RecursionError):
        raise MonitorError(f"{path} is not YAML text") from None
    if not isinstance(tree, dict | None):
        raise MonitorError(f"{path}: the top level must be a mapping of settings")
    return {key: value for key, value in (tree or {}).items() if value is not None}


def _readable(message: str) -> str:
    message = message.replace(" - at `$.", " at `")
    for key, flag in _PROMETHEUS_FLAGS.items():
        if message == f"Object missing required field `{key}` at `prometheus`":
            return f"reading from Prometheus needs {flag}, or `prometheus.{key}`"
    unknown = re.match(r"Object contains unknown field `(.*?)`(.*)", message, re.DOTALL)
    if unknown is None:
        return message
    if unknown[1] in _REMOVED:
        return f"delete `{unknown[1]}`{unknown[2]}: it is no longer a setting, since {_REMOVED[unknown[1]]}"
    close = difflib.get_close_matches(unknown[1], _keys(Section) - {unknown[1], "place"}, 1, 0.75)
    return f"unknown key `{unknown[1]}`{unknown[2]}" + (f"; did you mean `{close[0]}`?" if close else "")


def _keys(section: type[msgspec.Struct]) -> set[str]:
    return set(section.__struct_encode_fields__).union(*map(_keys, section.__subclasses__()))
