"""`monitor replay` and `monitor evaluate`."""

from itertools import chain
from pathlib import Path
from typing import Any

import click

from monitor.cli import history, options
from monitor.core.errors import MonitorError

_INPUT = click.Path(dir_okay=False, path_type=Path)
_OUTPUT = click.Path(dir_okay=False, allow_dash=True, path_type=Path)
_OUTPUTS = ("scores", "alerts", "report", "problems", "notifications")


@options.main.command()
@history.source_options
@click.option("--scores", type=_OUTPUT, metavar="OUT.csv", help="Write every point's band, score and state.")
@click.option("--alerts", type=_OUTPUT, metavar="OUT.jsonl", help="Write every alert event.")
@click.option("--problems", type=_OUTPUT, metavar="OUT.jsonl", help="Write every problem.")
@click.option(
    "--notifications", type=_OUTPUT, metavar="OUT.jsonl", help="Write what receivers would be told."
)
@click.option("--report", type=_OUTPUT, metavar="OUT.html", help="Write charts, as one self-contained page.")
@click.option(
    "--state",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="Resume from the models saved here, and save them at the end.",
)
@click.option("--feedback", type=_INPUT, metavar="FILE", help="Verdicts to give, as lines of JSON.")
@click.option("--changes", type=_INPUT, metavar="FILE", help="Changes to mark, as lines of JSON.")
@options.sensitivity
@options.config
def replay(
    feedback: Path | None, changes: Path | None, state: Path | None, joint: bool, **given: Any
) -> None:
    """Run the monitor over history, and show what would have paged.

    Each FILE is CSV or messages, one a line, and may be gzipped; - is standard input or output.
    With no FILE, it reads the past of the topics or queries in --config.
    """
    from monitor.backtest.crew import usable_cores
    from monitor.backtest.operators import read_script
    from monitor.backtest.paging import with_a_chat
    from monitor.backtest.replay import Replay
    from monitor.backtest.run import run_replay

    settings = options.settings(given.pop("config"), sensitivity=given.pop("sensitivity"))
    outputs = {name: path for name in _OUTPUTS if (path := given.pop(name))}
    taken = {path.resolve() for path in (*given["files"], feedback, changes) if path and path != Path("-")}
    for path in outputs.values():
        if path.resolve() in taken and not path.is_char_device():
            raise MonitorError(f"{path} is given twice; each output needs a file of its own")
        taken.add(path.resolve())
    script = read_script(feedback, changes) if feedback or changes else None
    cores = 1 if "report" in outputs else usable_cores()  # a report asks the engine about each series
    player = Replay(with_a_chat(settings) if "notifications" in outputs else settings, joint, cores=cores)
    playlist = history.playlist(settings, truth=False, **given)
    if summary := run_replay(player, playlist, outputs, state, script):
        click.echo("\n".join(summary), err=Path("-") in outputs.values())
    history.fail_on(playlist.faults)


@options.main.command()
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

    from monitor.backtest.evaluate import SWEEP, Trial, report_lines

    config = given.pop("config")
    chosen = [options.settings(config, sensitivity=x) for x in dict.fromkeys(sensitivities or [None])]
    playlist, usual = history.playlist(chosen[0], truth=True, **given), chosen[0].sensitivity
    if sweep:
        ladder = {round(one.sensitivity * factor, 6) for one in chosen for factor in SWEEP}
        chosen = [options.settings(config, sensitivity=x) for x in sorted(ladder)]
    trials = [Trial(settings, joint, feedback) for settings in chosen]
    with playlist.shown():
        for recording in playlist:  # each is read once
            for share in chain.from_iterable(trial.play(recording) for trial in trials):
                playlist.update(advance=share / len(trials))
    if trials[0].summary.spans:
        lines = (msgspec.json.encode(trial.figures()).decode() for trial in trials)
        click.echo("\n".join(lines if as_json else report_lines(trials, usual)))
    history.fail_on(playlist.faults)
