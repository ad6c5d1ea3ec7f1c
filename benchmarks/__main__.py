"""Runs the speed benchmarks and prints their figures as Markdown."""

import importlib
import os
import pkgutil
import platform

import click

from benchmarks import speed
from benchmarks.harness import figure

_NAMES = [module.name for module in pkgutil.iter_modules(speed.__path__)]


@click.command(epilog=f"Benchmarks: {', '.join(_NAMES)}.")
@click.argument("names", nargs=-1, type=click.Choice(_NAMES), metavar="[NAME]...")
@click.option("--quick", is_flag=True, help="Small inputs: checks that it runs, and gives rough figures.")
def main(names, quick):
    """Run the named benchmarks, or all of them."""
    scale = "quick scale; targets apply at full scale" if quick else "full scale"
    click.echo(f"Python {platform.python_version()}, {platform.machine()}, {os.cpu_count()} cores, {scale}")
    for name in names or _NAMES:
        benchmark = importlib.import_module(f"{speed.__name__}.{name}")
        click.echo(f"\n## {name}: {benchmark.__doc__.splitlines()[0]}\n")
        click.echo("| Measure | Figure | Target | Note |\n|---|---|---|---|")
        for row in benchmark.measure(quick):
            click.echo(f"| {row.measure} | {figure(row.value)} {row.unit} | {row.target} | {row.note} |")


if __name__ == "__main__":
    main()
