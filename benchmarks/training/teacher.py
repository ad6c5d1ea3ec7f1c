"""The scores that release 0.2.0 gives. Its detector was tuned by hand, and is taken from git's history."""

import pickle
import subprocess
import sys
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

RELEASE = "0474110"


def taught(series: list[tuple[np.ndarray, np.ndarray]]) -> list[np.ndarray]:
    """For each pair of seconds and values, the points' scores. Inside an open incident they are NaN."""
    with TemporaryDirectory() as folder:
        source = subprocess.check_output(
            ["git", "archive", RELEASE, "monitor"], cwd=Path(__file__).parents[2]
        )
        subprocess.run(["tar", "-x"], input=source, cwd=folder, check=True)
        Path(folder, "teacher.py").write_bytes(Path(__file__).read_bytes())
        answer = subprocess.check_output(
            [sys.executable, "teacher.py"], input=pickle.dumps(series), cwd=folder
        )
    return pickle.loads(answer)


def _scores(seconds: np.ndarray, values: np.ndarray) -> np.ndarray:
    import monitor

    times = seconds.astype("datetime64[s]")
    rows, scores = monitor.detect(values, time=times).scores, np.zeros(len(values))
    firing = rows["state"].isin(["anomalous", "recovering"])
    places = np.searchsorted(times, rows["timestamp"].dt.tz_localize(None))
    scores[places] = rows["score"].mask(firing & firing.shift(fill_value=False))
    return scores


if __name__ == "__main__":
    first, *others = pickle.load(sys.stdin.buffer)
    found = [_scores(*first)]  # so that the workers inherit the compiled code
    with get_context("fork").Pool() as workers:
        pickle.dump(found + workers.starmap(_scores, others), sys.stdout.buffer)
