"""`monitor evaluate`."""

from pathlib import Path
from typing import Any

import click

from monitor.cli import history, options


@click.command()
@history.source_options
@options.setting(
    "--sensitivity",
    "sensitivities",
    type=float,
    multiple=True,
    metavar="X",
    help="1 by default; higher pages more. Repeat it to compare several.",
)
@click.option("--sweep", is_flag=True, help="Compare five sensitivities, from half to double.")
@click.option("--feedback", is_flag=True, help="Give the labels as verdicts, each after its incident.")
@click.option("--json", "as_json", is_flag=True, help="Print a line of JSON for each sensitivity.")
@options.config
def evaluate(
    sensitivities: tuple[float, ...],
    sweep: bool,
    feedback: bool,
    as_json: bool,
    joint: bool,
    config: Path | None,
    **source: Any,
) -> None:
    """Score the monitor's pages against a `label` column: hits, false pages, delay and F1.

    A label is 1 during an incident, 0 outside and -1 where unknown. Without labels, it shows pages a week
    and the noisiest series.
    """
    from monitor.backtest import evaluate as work
    from monitor.config.load import load_settings

    given = [load_settings(config, {"sensitivity": x}) for x in dict.fromkeys(sensitivities or [None])]
    trials = given
    if sweep:
        ladder = {round(one.sensitivity * factor, 6) for one in given for factor in work.SWEEP}
        trials = [load_settings(config, {"sensitivity": x}) for x in sorted(ladder)]
    done, faults = work.evaluate(trials, history.sources(given[0], **source), joint, feedback)
    if done[0].summary.spans:
        history.show(work.json_lines(done) if as_json else work.report_lines(done, given[0].sensitivity))
    history.fail_on(faults)
