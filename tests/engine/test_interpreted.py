"""Kernels run as plain Python, so that they can be debugged."""

import json
import os
import subprocess
import sys

import pytest

from monitor.core.clock import DAY, HOUR, MINUTE
from tests.support.replay import command, write_csv
from tests.support.signals import day, flat, wave


def test_with_the_compiler_off_the_kernels_give_the_same_alerts(tmp_path):
    signal = wave(5 * DAY, 30 * MINUTE).noisy(2).changed(day(5, 9), HOUR, 400)
    other = flat(5 * DAY, 30 * MINUTE).noisy(2, 1).changed(day(5, 9), HOUR, 400)
    file = write_csv(tmp_path / "box.csv", signal, other=other.value)
    for options in ([], ["--joint"]):
        arguments = ["replay", str(file), "--alerts", "-", *options]
        plain = subprocess.run(
            [sys.executable, "-m", "monitor", *arguments],
            env=os.environ | {"NUMBA_DISABLE_JIT": "1"},
            capture_output=True,
            text=True,
        )

        assert plain.returncode == 0, plain.stderr
        ours, compiled = (
            [json.loads(line) for line in run.stdout.splitlines()] for run in (plain, command(*arguments))
        )
        assert [(e["id"], e["at"]) for e in ours] == [(e["id"], e["at"]) for e in compiled] != []
        assert [e["score"] for e in ours] == pytest.approx([e["score"] for e in compiled], rel=0.02)
