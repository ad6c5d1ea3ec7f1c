"""python -m benchmarks.situations"""

from typing import get_args

import click
from msgspec.structs import replace

from benchmarks.situations import KINDS, verdict
from monitor.config.load import parse_settings
from monitor.config.rules import Detector


@click.command(epilog=f"Kinds: {', '.join(KINDS)}.")
@click.argument("names", nargs=-1, metavar="[NAME]...", type=click.Choice(list(KINDS)))
@click.option("--seeds", default=8, show_default=True, type=click.IntRange(1), help="Cases of each kind.")
@click.option("--first-seed", default=0, show_default=True, type=click.IntRange(0))
@click.option("--without", multiple=True, type=click.Choice(get_args(Detector)), help="Turn a detector off.")
def main(names: tuple[str, ...], seeds: int, first_seed: int, without: tuple[str, ...]) -> None:
    """Replay generated kinds of ordinary series, and print how many seeds of each are right.

    A case is right if each of its incidents pages in time, and it has no more other pages than its kind
    tolerates: "early" ones while the series is being learned, and "spare" ones afterwards.
    """
    defaults = parse_settings({})
    settings = replace(defaults, detectors=defaults.detectors - set(without))
    chosen, right = names or tuple(KINDS), 0
    for name in chosen:
        verdicts = {seed: verdict(name, seed, settings) for seed in range(first_seed, first_seed + seeds)}
        wrong = [f"seed {seed}: {found}" for seed, found in verdicts.items() if not found.right]
        right += seeds - len(wrong)
        click.echo(f"{name:20}{seeds - len(wrong)}/{seeds}  {'; '.join(wrong[:3])}".rstrip())
    cases = len(chosen) * seeds
    click.echo(f"right: {right} of {cases}, {right / cases:.0%}")


if __name__ == "__main__":
    main()
