import threading
from functools import partial
from types import SimpleNamespace

import pytest

from monitor.core.clock import MINUTE, SECOND
from monitor.core.errors import Lost
from monitor.daemon import parts
from tests.support.wait import wait_until


@pytest.fixture
def store(monkeypatch):
    store = SimpleNamespace(trouble=None, now=MINUTE, confirmed_at=MINUTE)
    store.confirmed_since = lambda moment: store.confirmed_at > moment
    monkeypatch.setattr(parts, "steady_clock", lambda: store.now)
    return store


def lose(slot, store):
    with slot.guard():
        raise Lost("fenced")
    store.now += 10 * SECOND


def test_a_part_that_was_fenced_is_built_again_only_once_the_group_confirms_this_member(store):
    slot = parts.Slot("shard 0", store)
    lose(slot, store)
    slot.build(lambda stack: object())
    assert not slot.building
    store.confirmed_at = store.now
    slot.build(lambda stack: object())
    assert slot.finish(None) is slot.part is not None


@pytest.mark.parametrize("trouble", [None, "the broker is down"])
def test_a_part_that_keeps_failing_is_stalled_unless_the_store_is_to_blame(store, trouble):
    slot, store.trouble = parts.Slot("shard 0", store), trouble
    for _ in range(20):
        lose(slot, store)
    assert slot.stalled == (None if trouble else "shard 0 keeps failing (fenced)")
    store.now += 2 * MINUTE
    assert slot.stalled is None


def test_what_a_part_opened_is_closed_when_it_fails_is_dropped_or_comes_too_late(store):
    slot, closed, may_finish = parts.Slot("shard 0", store), [], threading.Event()

    def make(name, stack):
        stack.callback(closed.append, name)
        if name == "failed":
            raise Lost("fenced")
        return name != "late" or may_finish.wait(30)

    slot.build(partial(make, "failed"))
    with pytest.raises(Lost):
        slot.finish(None)
    slot.build(partial(make, "dropped"))
    assert slot.finish(None) and closed == ["failed"]
    slot.drop()
    slot.build(partial(make, "late"))
    slot.close()
    assert closed == ["failed", "dropped"]
    may_finish.set()
    wait_until(lambda: closed[2:] == ["late"])
