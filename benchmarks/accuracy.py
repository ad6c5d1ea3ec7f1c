"""Accuracy on labelled series, beside two common detectors and with each part of the monitor taken out.

    python -m benchmarks.accuracy FOLDER... [--sweep] [--only WORD] [--config FILE]

A folder holds CSV files, which may be gzipped, with `timestamp`, `label` and one or more columns of values.
A file's several columns are judged together. The output is a Markdown table of incident F1 and the NAB score,
as `monitor evaluate` computes them.
"""

import argparse
from collections import deque
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from msgspec.structs import replace
from river import anomaly, preprocessing

from monitor.backtest.accuracy import Tally, judge
from monitor.backtest.evaluate import SWEEP, Trial
from monitor.backtest.inputs import Reader
from monitor.config.load import load_settings
from monitor.core.errors import MonitorError

ABLATIONS = {
    "Monitor": set(),
    "Without STL": {"season"},
    "Without LOF": {"lof"},
    "Without the forest": {"iforest"},
    "Residual z-score alone": {"features", "lof", "iforest"},
}

QUIET_ROWS = 20
"""A peer pages when it passes its threshold after this many rows below it."""
SIGMA_WINDOW, SIGMA_WARM_UP = 1440, 30
SIGMA_THRESHOLDS = (3, 4, 5, 6, 8, 12)
TREE_LAGS = 4
TREE_THRESHOLDS = (0.99, 0.8, 0.9, 0.95, 0.97, 0.98, 0.995, 0.998)


def load(folder, settings):
    paths = sorted(path for pattern in ("*.csv", "*.csv.gz") for path in folder.glob(pattern))
    recordings = [Reader(settings).read(path) for path in paths]
    if not recordings:
        raise MonitorError(f"no CSV files in {folder}")
    for recording in recordings:
        if len(recording.timelines) != 1:
            raise MonitorError(f"{recording.source} needs a `label` column and one row for each time")
    return recordings


def monitor_tallies(without, settings, sweep, recordings):
    """By sensitivity, the configured one first."""
    tallies = {}
    for factor in dict.fromkeys((1.0, *SWEEP) if sweep else (1.0,)):
        sensitivity = settings.sensitivity * factor
        chosen = replace(settings, detectors=settings.detectors - without, sensitivity=sensitivity)
        tallies[sensitivity] = Tally()
        for recording in recordings:
            trial = Trial(chosen, joint=len(recording.points.keys) > 1)
            deque(trial.play(recording), 0)
            tallies[sensitivity] += trial.total
    return tallies


def peer_tallies(score, thresholds, recordings):
    """By threshold, the usual one first."""
    tallies = {threshold: Tally() for threshold in thresholds}
    for recording in recordings:
        points, [timeline] = recording.points, recording.timelines
        long = pd.DataFrame({"time": points.time, "channel": points.index, "value": points.value})
        table = long.pivot_table("value", "time", "channel", aggfunc="first")
        scores = score(table)
        for threshold in thresholds:
            above = np.flatnonzero(scores > threshold)
            onsets = above[np.diff(above, prepend=-QUIET_ROWS - 1) > QUIET_ROWS]
            tallies[threshold] += judge(timeline.time, timeline.label, table.index.to_numpy()[onsets])
    return tallies


def sigma_scores(table):
    """How many standard deviations a row lies from the rows before it, in its furthest channel."""
    before = table.shift().rolling(SIGMA_WINDOW, SIGMA_WARM_UP)
    return ((table - before.mean()).abs() / before.std()).max(axis=1).to_numpy()


def half_space_scores(table):
    """river's HalfSpaceTrees at its defaults: on a series' last few values, or on a row's channels."""
    table = table.ffill().bfill()
    if table.shape[1] == 1:
        table = pd.concat([table.shift(lag) for lag in range(TREE_LAGS)], axis=1).bfill()
    scaler, trees = preprocessing.MinMaxScaler(), anomaly.HalfSpaceTrees(seed=0)
    scores = []
    for row in table.to_numpy().tolist():
        features = dict(enumerate(row))
        scaler.learn_one(features)
        scaled = scaler.transform_one(features)
        scores.append(trees.score_one(scaled))
        trees.learn_one(scaled)
    return np.array(scores)


def cells(tallies, sweep):
    """F1 and NAB at the first setting; with `sweep`, each followed by its best and the setting for that."""
    for measure, digits in (("f1", 3), ("nab", 1)):
        figures = {setting: getattr(tally, measure) or 0.0 for setting, tally in tallies.items()}
        usual, best = next(iter(figures)), max(figures, key=figures.get)
        text = f"{figures[usual]:.{digits}f}"
        yield f"{text} ({figures[best]:.{digits}f} at {best:g})" if sweep else text


def table_lines(folders, settings, sweep=False, only=()):
    sets = [load(folder, settings) for folder in folders]
    detectors = {name: partial(monitor_tallies, parts, settings, sweep) for name, parts in ABLATIONS.items()}
    detectors["3-sigma rule"] = partial(peer_tallies, sigma_scores, SIGMA_THRESHOLDS)
    detectors["river HalfSpaceTrees"] = partial(peer_tallies, half_space_scores, TREE_THRESHOLDS)

    header = ["Detector", *(f"{folder.name} {measure}" for folder in folders for measure in ("F1", "NAB"))]
    yield f"| {' | '.join(header)} |"
    yield "|---" * len(header) + "|"
    for name, tally in detectors.items():
        if not only or any(word.lower() in name.lower() for word in only):
            figures = [cell for recordings in sets for cell in cells(tally(recordings), sweep)]
            yield f"| {' | '.join([name, *figures])} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folders", nargs="+", type=Path, metavar="FOLDER")
    parser.add_argument("--sweep", action="store_true", help="add each detector's best setting for each set")
    parser.add_argument("--only", action="append", metavar="WORD", help="only rows with this in their name")
    parser.add_argument("--config", type=Path, metavar="FILE")
    arguments = parser.parse_args()
    try:
        for line in table_lines(
            arguments.folders, load_settings(arguments.config), arguments.sweep, arguments.only
        ):
            print(line, flush=True)
    except MonitorError as error:
        parser.exit(1, f"{error}\n")


if __name__ == "__main__":
    main()
