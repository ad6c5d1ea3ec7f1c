"""docs/settings.md lists the settings that the code has, with their defaults."""

import math
import re
from collections import defaultdict

import msgspec
import yaml
from msgspec import inspect

from monitor.config.settings import Settings
from monitor.config.types import Duration, read_value
from monitor.core.matcher import Matcher
from tests.docs.pages import ROOT


def parts(kind):
    """A type, and all that it is made of, short of a section's fields."""
    yield kind
    inner = [getattr(kind, name, None) for name in ("item_type", "value_type", "type")]
    for part in [*getattr(kind, "types", ()), *inner]:
        if isinstance(part, inspect.Type):
            yield from parts(part)


def fields_under(section, prefix=""):
    """Each key, with its field and the class that first declares that."""
    for field in section.fields:
        key = prefix + field.encode_name
        owner = [cls for cls in section.cls.__mro__ if field.name in vars(cls).get("__annotations__", ())][-1]
        yield key, owner, field
        for part in parts(field.type):
            if isinstance(part, inspect.StructType):
                yield from fields_under(part, f"{key}.")


FIELDS = defaultdict(list)
for key, owner, field in fields_under(inspect.type_info(Settings)):
    FIELDS[key].append((owner, field))
ROWS = {
    key: (default, meaning)
    for keys, default, meaning in re.findall(
        r"^\| (`.*?) \| (.*?) \| (.*) \|$",
        (ROOT / "docs/settings.md").read_text(encoding="utf-8"),
        re.MULTILINE,
    )
    for key in re.findall("`(.*?)`", keys)
}
RECEIVER_TYPE = "alerts.receivers.type"


def test_every_row_is_a_setting():
    assert ROWS.keys() - FIELDS.keys() == {RECEIVER_TYPE}


def test_every_setting_has_a_row():
    """A section that stands in several places is listed in one. A key that only holds others needs no row."""
    listed = {(owner, field.name) for key in ROWS.keys() & FIELDS.keys() for owner, field in FIELDS[key]}
    missing = [
        key
        for key, fields in FIELDS.items()
        if any((owner, field.name) not in listed for owner, field in fields)
        and not any(other.startswith(f"{key}.") for other in FIELDS)
    ]
    assert missing == [], "add these to docs/settings.md"


def test_defaults_are_the_codes():
    """A default in backquotes is exact. Words stand for one that is empty, or that depends on something."""
    for key in ROWS.keys() & FIELDS.keys():
        shown, fields = ROWS[key][0], [field for _, field in FIELDS[key]]
        default = fields[0].default
        if any(field.default != default for field in fields):
            assert shown == "by type", key
        elif fields[0].required:
            assert shown == "required", key
        elif default in (None, (), "", msgspec.NODEFAULT, msgspec.UNSET, math.inf, -math.inf):
            assert "`" not in shown and shown != "required", key
        elif isinstance(default, Duration | Matcher):
            assert read_value(type(default), shown.strip("`")) == default, key
        else:
            assert type(default)(yaml.safe_load(shown.strip("`"))) == default, key


def test_every_choice_is_named():
    receivers = next(field for _, field in FIELDS["alerts.receivers"]).type
    choices = {RECEIVER_TYPE: [part.tag for part in parts(receivers) if isinstance(part, inspect.StructType)]}
    for key in ROWS.keys() & FIELDS.keys():
        kind = FIELDS[key][0][1].type
        if not any(isinstance(part, inspect.StructType | inspect.CollectionType) for part in parts(kind)):
            choices[key] = [
                v for part in parts(kind) if isinstance(part, inspect.LiteralType) for v in part.values
            ]
    assert [
        (key, v) for key, values in choices.items() for v in values if f"`{v}`" not in str(ROWS[key])
    ] == []
