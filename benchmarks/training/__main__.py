"""python -m benchmarks.training"""

import json
from collections import defaultdict
from importlib.resources import files
from multiprocessing import get_context
from pathlib import Path

import click
import numpy as np

from benchmarks.situations.shapes import MONDAY
from benchmarks.training import network, sources
from benchmarks.training.examples import example_of
from monitor.backtest.accuracy import Tally, judge
from monitor.engine.groups import signals as groups
from monitor.engine.scoring.combiner import UNITS, detector_of
from monitor.engine.series import score as series

COMBINERS = {"series": series, "groups": groups}
"""Groups come second, since their channels are scored by the series' combiner."""
ROUNDS = {"series": 3, "groups": 2}
FIRST_GUESS = {"lof_distance": 1.2, "lof_beyond": 1, "missed": 3, "age": 1}
EARLY_WEIGHT, TOLERANT_WEIGHT, WANTED_WEIGHT = 0.3, 0.3, 1.4
"""Of calm bags while a series is learned, of those of a kind that tolerates pages, and of incidents."""

_FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)
_jobs = []


def in_parallel(jobs):
    """The workers are forked, so they share the data and the compiled code."""
    _jobs[:] = jobs
    first = _run(0)
    with get_context("fork").Pool() as workers:
        return [first, *workers.map(_run, range(1, len(jobs)), 4)]


def _run(number):
    return _jobs[number]()


def examples_of(chosen, weights):
    def job(source):
        case = source.make()
        example = example_of(case, weights, source.aftermath, source.number)
        if source.timeline is None:
            return source.family, source.weights, case.early, case.spare, example, case.judge(example.pages)
        pages = np.round((MONDAY + np.array(example.pages)) * 1000).astype(np.int64)
        tally = judge(source.timeline.time, source.timeline.label, pages)
        return source.family, source.weights, case.early, case.spare, example, tally

    return in_parallel([lambda source=source: job(source) for source in chosen])


def bags_of(examples):
    parts = []
    for number, (family, (weight, calm), early, spare, example, _) in enumerate(examples):
        role = np.where(example.wanted, 2, example.early)
        weights = np.array([TOLERANT_WEIGHT if spare else calm, EARLY_WEIGHT, WANTED_WEIGHT]) * weight
        forgiven = np.array([spare, max(early - 1, 0), 0])
        columns = example.inputs, example.wanted, weights[role] * example.stands_for
        doubtful = np.full(len(role), family not in sources.CERTAIN)
        parts.append((*columns, doubtful, 3 * number + role, forgiven[role]))
    return network.Bags(*map(np.concatenate, zip(*parts, strict=True)))


def summary(examples):
    outcomes = defaultdict(list)
    for family, *_, outcome in examples:
        outcomes[family].append(outcome)
    return "; ".join(f"{family} {_figure(found)}" for family, found in outcomes.items())


def _figure(outcomes):
    if not isinstance(outcomes[0], Tally):
        return f"{np.mean([verdict.right for verdict in outcomes]):.0%}"
    total = sum(outcomes, Tally())
    return f"F1 {total.f1:.3f}, NAB {total.nab:.1f}"


def first_guess(names):
    inputs = {
        name: {"direct": FIRST_GUESS.get(name.rsplit("_", 1)[0], 0), "weights": [0] * UNITS} for name in names
    }
    return {"inputs": inputs, "biases": [0] * UNITS, "outputs": [0] * UNITS, "bias": -12}


def written(weights):
    """As JSON, with a line for each input."""
    inputs = ",\n".join(f'  "{name}": {json.dumps(each)}' for name, each in weights["inputs"].items())
    rest = "".join(f',\n"{name}": {json.dumps(weights[name])}' for name in ("biases", "outputs", "bias"))
    return f'{{"inputs": {{\n{inputs}\n}}{rest}}}\n'


@click.command()
@click.argument("combiner", type=click.Choice(list(COMBINERS)))
@click.argument("folders", nargs=-1, type=_FOLDER)
@click.option("--sparse", multiple=True, type=_FOLDER, help="A folder whose labels leave out many anomalies.")
@click.option("--seed", default=0, show_default=True)
@click.option(
    "--folds", default=0, help="Then score each of so many parts of the files, trained on the others."
)
@click.option(
    "--without", multiple=True, type=click.Choice(["lof", "iforest"]), help="Only measure its worth."
)
def main(combiner, folders, sparse, seed, folds, without):
    """Train a combiner on generated kinds and on FOLDERS of labelled files, and write its weights.

    What a series learns depends on when it pages, so each round plays new cases with the last weights.
    """
    rising, context = COMBINERS[combiner].RISING, COMBINERS[combiner].CONTEXT
    rounds = ROUNDS[combiner]
    unused = [name for name in rising if detector_of(name) in without]

    def fit(examples):
        return network.fit(bags_of(examples), rising + context, len(rising), unused, seed)

    real, weights, kept = sources.labelled(combiner, folders, sparse), first_guess(rising + context), []
    for turn in range(rounds):
        drawn = examples_of(sources.generated(combiner, turn)[:: 1 if turn else 2], weights)
        of_files, kept = examples_of(real, weights) if real else [], (kept if turn > 1 else []) + drawn
        click.echo(f"before round {turn + 1}: {summary(drawn + of_files)}")
        weights = fit(kept + of_files * max(turn, 1))
    if not without:
        Path(str(files("monitor.engine.scoring").joinpath(f"{combiner}.json"))).write_text(written(weights))
    held_out = []
    for fold in range(folds):
        others = [
            found for source, found in zip(real, of_files, strict=True) if source.number % folds != fold
        ]
        fitted = fit(kept + others * (rounds - 1))
        held_out += examples_of([source for source in real if source.number % folds == fold], fitted)
    if folds:
        click.echo(f"held out: {summary(held_out)}")


if __name__ == "__main__":
    main()
