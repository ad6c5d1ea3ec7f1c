"""Keys, matchers, durations and batches."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from monitor.core import jit
from monitor.core.batch import Batch
from monitor.core.clock import format_duration, parse_duration
from monitor.core.matcher import Matcher
from monitor.core.series import series_key, split_key

seeded = settings(derandomize=True, deadline=None, max_examples=200, database=None)
awkward = st.text('ab{}",=\\ \n', max_size=6)


@seeded
@given(awkward, st.dictionaries(awkward, awkward, max_size=4))
def test_a_key_gives_back_its_name_and_labels(name, labels):
    assert split_key(series_key(name, labels)) == (name, {k: v for k, v in labels.items() if v})


def test_a_key_does_not_depend_on_the_order_of_labels():
    assert series_key("cpu", {"b": "2", "a": "1"}) == 'cpu{a="1",b="2"}'


@pytest.mark.parametrize(
    ("text", "matches"),
    [
        ("http_errors", True),
        ("http", False),
        ("http_*", True),
        ('{code="500"}', True),
        ("{code=500, service=api}", True),
        ('http_errors{code=~"5.."}', True),
        ('{code=~"5"}', False),
        ('{code!~"5.."}', False),
        ('{zone=""}', True),
        ('{zone!=""}', False),
        ('{__name__=~".*errors"}', True),
        ("{path='a\"b'}", True),
        (r'{path="a\"b"}', True),
    ],
)
def test_matchers(text, matches):
    assert Matcher(text).matches("http_errors", {"code": "500", "service": "api", "path": 'a"b'}) is matches


@pytest.mark.parametrize("text", ["", "cpu{", 'host="a"', "cpu{host}", 'cpu{host=~"("}'])
def test_a_bad_matcher_is_refused(text):
    with pytest.raises(ValueError, match="matcher"):
        Matcher(text)


@seeded
@given(st.integers(0, 10**12))
def test_a_duration_reads_back(duration):
    assert parse_duration(format_duration(duration)) == duration


@pytest.mark.parametrize("text", ["", "5", "5 minutes", "-1h", "1y"])
def test_a_bad_duration_is_refused(text):
    with pytest.raises(ValueError, match="not a duration"):
        parse_duration(text)


@seeded
@given(st.lists(st.sampled_from("abcd"), max_size=12), st.integers(0, 12))
def test_a_batch_cut_and_joined_holds_the_same_points(keys, cut):
    whole = Batch.of(keys, np.arange(len(keys)), np.arange(len(keys)))

    joined = Batch.join([whole.take(slice(cut)), whole.take(slice(cut, None))])

    assert [joined.keys[i] for i in joined.index] == keys
    assert joined.time.tolist() == whole.time.tolist()


def test_compiled_code_is_stale_once_a_module_that_it_imports_changes(tmp_path, monkeypatch):
    monkeypatch.setattr(jit, "_ROOT", tmp_path)
    (tmp_path / "monitor").mkdir()
    caller, callee = tmp_path / "monitor/caller.py", tmp_path / "monitor/callee.py"
    caller.write_text("from monitor.callee import work\n")
    digests = set()
    for source in ("work = 1", "work = 2"):
        callee.write_text(source)
        jit._digest.cache_clear()
        digests.add(jit._digest(caller))

    assert len(digests) == 2
