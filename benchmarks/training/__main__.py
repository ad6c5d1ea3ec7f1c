"""python -m benchmarks.training"""

import json
from collections import defaultdict
from importlib.resources import files
from multiprocessing import get_context
from pathlib import Path

import click
import numpy as np

from benchmarks.training import network, sources
from benchmarks.training.examples import example_of
from benchmarks.training.inputs import INPUTS
from monitor.backtest.accuracy import Tally
from monitor.engine.scoring.combiner import UNITS, detector_of

SEEDS = {"series": 8, "groups": 0}
RESTRAINTS = {"series": network.Restraint(5e-5, 3.0, 0.15), "groups": network.Restraint(1e-3, 8.0, 0.0)}
FIRST_GUESS = {"lof_distance": 1.2, "lof_beyond": 1, "missed": 3, "age": 1}
FIRST_SAMPLE = 3
"""The first round, which starts from that guess, plays one case in so many."""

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


def played(chosen, weights):
    """Each source's bags. Says how the weights did on them."""
    found, outcomes = (
        in_parallel([lambda one=one: example_of(one, weights) for one in chosen]),
        defaultdict(list),
    )
    for source, (_, outcome) in zip(chosen, found, strict=True):
        outcomes[source.family].append(outcome)
    click.echo("; ".join(f"{family} {_figure(each)}" for family, each in outcomes.items()))
    return [bags for bags, _ in found]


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


def write(combiner, weights):
    """As JSON, with a line for each input."""
    inputs = ",\n".join(f'  "{name}": {json.dumps(each)}' for name, each in weights["inputs"].items())
    rest = "".join(f',\n"{name}": {json.dumps(weights[name])}' for name in ("biases", "outputs", "bias"))
    path = Path(str(files("monitor.engine.scoring").joinpath(f"{combiner}.json")))
    path.write_text(f'{{"inputs": {{\n{inputs}\n}}{rest}}}\n')


def gathered(combiner, real, fit):
    """The bags of generated cases and of the `real` ones, from weights that have had two rounds to settle."""
    weights = first_guess(INPUTS[combiner].rising + INPUTS[combiner].context)
    weights = fit(played((sources.generated(combiner, 0) + real)[::FIRST_SAMPLE], weights), 0)
    earlier = played(sources.generated(combiner, 1), weights)
    weights = fit(earlier + played(real, weights), 0)
    return earlier + played(sources.generated(combiner, 2), weights), played(real, weights)


@click.command()
@click.argument("combiner", type=click.Choice(list(INPUTS)))
@click.argument("folders", nargs=-1, type=_FOLDER)
@click.option("--sparse", multiple=True, type=_FOLDER, help="A folder whose labels leave out many anomalies.")
@click.option("--seed", type=int, help="Of the last fit. By default, that of the installed weights.")
@click.option(
    "--folds", default=0, help="Then score each of so many parts of the files, trained on the rest."
)
@click.option(
    "--without", multiple=True, type=click.Choice(["lof", "iforest"]), help="Only measure its worth."
)
def main(combiner, folders, sparse, seed, folds, without):
    """Train a combiner on generated kinds and on FOLDERS of labelled files, and write its weights.

    What a series learns depends on when it pages, so each round plays new cases with the last weights.
    """
    rising, context = INPUTS[combiner]
    seed = SEEDS[combiner] if seed is None else seed
    unused = [name for name in rising if detector_of(name) in without]

    def fit(bags, seed):
        return network.fit(
            network.joined(bags), rising + context, len(rising), unused, RESTRAINTS[combiner], seed
        )

    real = sources.real(combiner, folders, sparse)
    drawn, of_files = gathered(combiner, real, fit)
    weights, labelled = fit(drawn + of_files, seed), [source for source in real if source.timeline]
    played(sources.generated(combiner, 3)[::FIRST_SAMPLE] + labelled, weights)
    if not without:
        write(combiner, weights)
    held_out = defaultdict(list)
    for fold in range(folds):
        others = [bags for source, bags in zip(real, of_files, strict=True) if source.number % folds != fold]
        weights = fit(drawn + others, seed)
        for source in labelled:
            if source.number % folds == fold:
                held_out[source.family].append(example_of(source, weights)[1])
    for family, outcomes in held_out.items():
        click.echo(f"held out: {family} {_figure(outcomes)}")


if __name__ == "__main__":
    main()
