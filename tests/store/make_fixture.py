"""Writes the fixture of the present state format: `python -m tests.store.make_fixture`.

Run it at a release, before the format is next raised. The fixture of a released format must stay as it is.
"""

import shutil
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from monitor.core.clock import DAY, MINUTE
from monitor.store.records import FORMAT
from tests.support.scoring import Life
from tests.support.signals import wave
from tests.support.traffic import batch_of, points

FIXTURES = Path(__file__).parent / "fixtures"
SPIKE = 6 * DAY
STEP = 10 * MINUTE


def story(begin, end):
    signal = wave(8 * DAY, STEP).noisy(1).changed(SPIKE, 4 * STEP, 900)
    part = signal.only(signal.during(begin, end - begin))
    return batch_of(points("cpu", {"host": "a"}, part.time, part.value))


def main():
    """A daemon that was killed during an incident, with a snapshot, and a log that runs on past it."""
    with tempfile.TemporaryDirectory() as scratch:
        with Life(Path(scratch)) as life:
            life.score(story(0, SPIKE + 2 * STEP))
            life.save()
            life.log(story(SPIKE + 2 * STEP, SPIKE + 3 * STEP))
            life.store.put_blobs({"example": b"kept"})
        with closing(sqlite3.connect(Path(scratch, "state.db"))) as db:
            db.execute("VACUUM")
        FIXTURES.mkdir(exist_ok=True)
        print(shutil.copy(Path(scratch, "state.db"), FIXTURES / f"format-{FORMAT}.db"))


if __name__ == "__main__":
    main()
