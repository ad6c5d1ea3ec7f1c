from contextlib import closing

import pytest

from monitor.core.errors import MonitorError
from monitor.store.database import Database


def test_a_statement_that_fails_is_not_taken_for_damage(tmp_path):
    with closing(Database(tmp_path)) as db, pytest.raises(MonitorError, match="no such function"):
        db.query("SELECT nonsense() FROM notes")
    assert not list(tmp_path.glob("*.damaged*"))


def test_no_damaged_file_is_overwritten(tmp_path):
    for damage in (b"first" * 1000, b"second" * 1000):
        (tmp_path / "state.db").write_bytes(damage)
        Database(tmp_path).close()
    assert [file.read_bytes()[:5] for file in sorted(tmp_path.glob("*.damaged*"))] == [b"first", b"secon"]
