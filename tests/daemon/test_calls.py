"""Calls between two replicas, with a mailbox that needs no broker."""

from types import SimpleNamespace

import pytest

from monitor.core.errors import MonitorError
from monitor.daemon.calls import Calls
from monitor.web.search import BadSearch


def replica(shard):
    return Calls(SimpleNamespace(store=SimpleNamespace(shards=2, trouble=None), scorers={shard: None}))


def answering(refusal):
    def look(text: str) -> int:
        if refusal:
            raise refusal(text)
        return len(text)

    return look


@pytest.mark.parametrize("refusal", [BadSearch, MonitorError])
def test_another_replicas_refusal_keeps_its_kind(refusal):
    asking, other = replica(0), replica(1)
    asking._mailbox = SimpleNamespace(ask=lambda letter: [other._reply(letter)])
    call = asking.of_shards(answering(None))
    other.of_shards(answering(None))
    assert call("four") == ([4, 4], True)
    other.of_shards(answering(refusal))
    with pytest.raises(refusal, match="too slow"):
        call("too slow")
