"""`monitor replay`."""

from dataclasses import fields
from pathlib import Path
from typing import Any

import click

from monitor.cli import history, options

_INPUT = click.Path(dir_okay=False, path_type=Path)
_OUTPUT = click.Path(dir_okay=False, allow_dash=True, path_type=Path)


@click.command()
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
    feedback: Path | None,
    changes: Path | None,
    joint: bool,
    sensitivity: float | None,
    config: Path | None,
    **source: Any,
) -> None:
    """Run the monitor over history, and show what would have paged.

    Each FILE is CSV or messages, one a line, and may be gzipped; - is standard input or output.
    With no FILE, it reads the past of the topics or queries in --config.
    """
    from monitor.backtest.crew import usable_cores
    from monitor.backtest.paging import with_a_chat
    from monitor.backtest.replay import Replay
    from monitor.backtest.run import Outputs, closing_lines, run_replay
    from monitor.backtest.scripts import read_script
    from monitor.config.load import load_settings

    settings = load_settings(config, {"sensitivity": sensitivity})
    outputs = Outputs(**{field.name: source.pop(field.name) for field in fields(Outputs)})
    outputs.check_apart_from([*source["files"], *filter(None, (feedback, changes))])
    script = read_script(feedback, changes) if feedback or changes else None
    cores = 1 if outputs.report else usable_cores()  # a report asks the engine about each series
    player = Replay(with_a_chat(settings) if outputs.notifications else settings, joint, cores=cores)
    sources = history.sources(settings, truth=False, **source)
    summary, faults = run_replay(player, sources, outputs, history.title(source), script)
    if summary.spans:
        history.show(summary.lines() + closing_lines(player, summary), Path("-") in outputs.files.values())
    history.fail_on(faults)
