import random
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from monitor.core.clock import DAY, MINUTE
from monitor.core.delivery import START
from monitor.core.errors import MonitorError
from monitor.store import records
from monitor.store.embedded import EmbeddedStore
from monitor.store.records import FORMAT, Progress, Snapshot, seal, unseal
from monitor.store.saved import SavedState
from tests.support.scoring import Life
from tests.support.signals import wave
from tests.support.traffic import batch_of, in_order, points, steady


def test_a_file_of_format_1_opens_and_its_incident_carries_on(tmp_path, caplog):
    """It was left half an hour into a spike, with a snapshot, and a log that runs on past it."""
    shutil.copy(Path(__file__).with_name("format-1.db"), tmp_path / "state.db")
    signal = wave(8 * DAY, 10 * MINUTE).noisy(1).changed(6 * DAY, 40 * MINUTE, 900)
    rest = signal.only(signal.during(6 * DAY + 30 * MINUTE, DAY - 30 * MINUTE))
    with Life(tmp_path) as life:
        assert not caplog.text
        (firing,) = life.scorer.incidents.values()
        assert life.scorer.describe('cpu{host="a"}').seasons == (DAY,)
        life.score(batch_of(points("cpu", {"host": "a"}, rest.time, rest.value)))
        last = life.store.history()[-1]
        assert (last.id, last.resolution) == (firing.id, "recovered")
        assert life.store.blobs() == {"example": b"kept"}
        assert life.store._db.query("SELECT name FROM incidents") == []


def test_state_from_a_newer_release_is_refused_untouched(tmp_path):
    EmbeddedStore(tmp_path).close()
    with closing(sqlite3.connect(tmp_path / "state.db")) as db:
        db.execute(f"PRAGMA user_version = {FORMAT + 1}")
    before = (tmp_path / "state.db").read_bytes()
    with pytest.raises(MonitorError, match="newer release"):
        EmbeddedStore(tmp_path)
    assert (tmp_path / "state.db").read_bytes() == before


def test_a_record_from_a_newer_release_is_refused(monkeypatch):
    with monkeypatch.context() as later:
        later.setattr(records, "FORMAT", FORMAT + 1)
        sealed = seal(Progress())
    with pytest.raises(MonitorError, match="newer release"):
        unseal(sealed, Progress)


def test_any_flipped_bit_or_wrong_name_is_noticed():
    snapshot = Snapshot("series:a", 7, b"state")
    sealed = seal(snapshot, "a")
    assert unseal(sealed, Snapshot, "a") == snapshot and unseal(sealed, Snapshot, "b") is None
    for bit in range(8 * len(sealed)):
        flipped = (int.from_bytes(sealed) ^ (1 << bit)).to_bytes(len(sealed))
        assert unseal(flipped, Snapshot, "a") is None


def test_a_directory_has_one_user_at_a_time(tmp_path):
    with SavedState(tmp_path), pytest.raises(MonitorError, match="in use by another process"):
        SavedState(tmp_path)
    SavedState(tmp_path).close()


def test_a_file_is_no_directory(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(MonitorError, match="cannot keep state in"):
        EmbeddedStore(tmp_path / "file")


def test_replay_takes_a_daemons_state_only_after_a_clean_stop(tmp_path):
    with Life(tmp_path) as life:
        life.score(batch_of(steady("cpu", 10)))
    with pytest.raises(MonitorError, match="did not stop cleanly"):
        SavedState(tmp_path)
    with Life(tmp_path) as life:
        life.save()
    with SavedState(tmp_path) as state:
        assert list(state.units()) == ["series:cpu"]


@pytest.fixture(scope="module")
def sound_file(tmp_path_factory):
    directory = tmp_path_factory.mktemp("sound")
    with Life(directory) as life:
        life.score(batch_of(in_order(*(steady(f"s{n}", 200, [198, 199]) for n in range(30)))))
        life.save()
        last_offset = life.store.events_after(START, 100)[-1][0]
    return (directory / "state.db").read_bytes(), last_offset


@pytest.mark.parametrize("seed", range(40))
def test_a_damaged_file_still_opens_and_works(tmp_path, sound_file, seed):
    seeded, (content, last_offset) = random.Random(seed), sound_file
    at = seeded.randrange(len(content))
    if seed % 2:
        content = content[:at]
    else:
        at -= at % 4096
        content = content[:at] + seeded.choice([bytes(4096), seeded.randbytes(4096)]) + content[at + 4096 :]
    (tmp_path / "state.db").write_bytes(content)

    with Life(tmp_path) as life:
        kept = {unit.partition(":")[2] for unit in life.scorer.units()}
        assert {event.series for event in life.scorer.incidents.values()} <= kept
        life.score(batch_of(steady("new", 200, [199])))
        assert life.store.history()[-1] in [record for _, record in life.store.events_after(last_offset, 999)]
        assert life.store.history()[-1].name == "new"
        life.save()
    with Life(tmp_path) as life:
        assert "series:new" in life.scorer.units()
