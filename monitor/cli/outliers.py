"""`monitor outliers`."""

from collections.abc import Collection, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import click

from monitor.cli import options
from monitor.core.errors import MonitorError
from monitor.tables import METHODS

_METHODS = "\b\nMethods:\n" + "".join(f"  {name:13}{method.finds}\n" for name, method in METHODS.items())


@options.main.command(epilog=_METHODS)
@click.argument("file", type=click.Path(allow_dash=True, path_type=Path))
@click.option(
    "--method",
    type=click.Choice(list(METHODS), case_sensitive=False),
    default="lof",
    metavar="METHOD",
    show_default=True,
    help="See below.",
)
@click.option("--columns", multiple=True, metavar="A,B", help="The columns to use.  [default: all that suit]")
@click.option("--labels", multiple=True, metavar="A,B", help="Columns that are labels, even if numeric.")
@click.option("--neighbors", type=int, metavar="K", help="For lof and distance.  [default: 20]")
@click.option("--share", type=float, metavar="P", help="For distance: the share of rows beyond --dmin.")
@click.option("--standardize", "--standardise", is_flag=True, help="For lof and distance: even out units.")
@click.option("--threshold", "--dmin", type=float, metavar="X", help="Flag the rows that score above this.")
@click.option("--trees", default=100, metavar="N", show_default=True, help="For iforest.")
@click.option("--seed", default=0, metavar="N", show_default=True, help="For iforest.")
@options.config
def outliers(file: Path, method: str, config: Path | None, **given: Any) -> None:
    """Score the rows of a table, and print them highest first.

    FILE is CSV, and may be gzipped; - is standard input. The output is CSV with `score` and `outlier` added.
    """
    from monitor.core.jit import announce_compiling
    from monitor.files.opening import STANDARD, created, name_of, opened
    from monitor.files.table import parse_tables
    from monitor.tables.columns import Options, resolve
    from monitor.tables.scoring import score_rows, write_ranking

    def label_columns(names: list[str]) -> list[str]:
        return [resolve(name, names) for name in _split(given["labels"], names)]

    announce_compiling(partial(click.echo, err=True))
    with opened(file, options.settings(config).limits) as content:
        [table] = parse_tables([content.read()], name_of(file), label_columns)
    frame = table.frame
    if not given["columns"] and frame.shape[1] > 1 and table.unnamed == [frame.columns[0]]:
        frame = frame.iloc[:, 1:]  # without the index from pandas
    for note in table.notes:
        click.echo(f"{name_of(file)}: {note}", err=True)
    given |= {name: _split(given[name], frame.columns) for name in ("columns", "labels")}
    try:
        scored, notes = score_rows(frame, method, Options(**given))
    except MonitorError as error:
        raise MonitorError(f"{name_of(file)}: {error}") from None
    try:
        with created(STANDARD) as output:
            write_ranking(table, scored, output)
    finally:
        for note in [*notes, f"{scored['outlier'].sum():,} of {len(scored):,} rows flagged by {method}"]:
            click.echo(f"{name_of(file)}: {note}", err=True)


def _split(lists: Sequence[str], known: Collection[str]) -> list[str]:
    """Names separated by commas, unless a column's own name has one."""
    return [
        name.strip() for given in lists for name in ([given] if given in known else given.split(",")) if name
    ]
