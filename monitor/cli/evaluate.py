"""`monitor evaluate`."""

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
    sensitivities: tuple[float, ...], sweep: bool, feedback: bool, as_json: bool, joint: bool, **given: Any
) -> None:
    """Score the monitor's pages against a `label` column: hits, false pages, delay and F1.

    A label is 1 during an incident, 0 outside and -1 where unknown. Without labels, it shows pages a week
    and the noisiest series.
    """
    import msgspec

    from monitor.backtest.evaluate import SWEEP, Trial, report_lines, run_trials

    config = given.pop("config")
    chosen = [options.settings(config, sensitivity=x) for x in dict.fromkeys(sensitivities or [None])]
    playlist, usual = history.playlist(chosen[0], truth=True, **given), chosen[0].sensitivity
    if sweep:
        ladder = {round(one.sensitivity * factor, 6) for one in chosen for factor in SWEEP}
        chosen = [options.settings(config, sensitivity=x) for x in sorted(ladder)]
    trials = [Trial(settings, joint, feedback) for settings in chosen]
    run_trials(trials, playlist)
    if trials[0].summary.spans:
        lines = (msgspec.json.encode(trial.figures()).decode() for trial in trials)
        click.echo("\n".join(lines if as_json else report_lines(trials, usual)))
    history.fail_on(playlist.faults)
