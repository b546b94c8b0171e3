"""The `spectralflow` command."""

import importlib.util
import pkgutil
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

import click

from . import figures, studies

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def _selection(package: ModuleType, default_folder: str | None) -> Callable[..., Any]:
    """The NAME arguments, --out and --list, shared by both commands."""
    names = [module.name for module in pkgutil.iter_modules(package.__path__)]

    def load(context: click.Context, _: object, chosen: tuple[str, ...]) -> dict[str, ModuleType]:
        return {
            name: importlib.import_module(f".{name}", package.__name__) for name in chosen or names
        }

    def show(context: click.Context, _: object, wanted: bool) -> None:
        if wanted:
            for name, module in load(context, None, ()).items():
                click.echo(f"{name:<22}{(module.__doc__ or '').splitlines()[0]}")
            context.exit()

    def decorate(command: Callable[..., None]) -> Any:
        folder = click.Path(file_okay=False, writable=True, path_type=Path)
        for parameter in (
            click.option(
                "--list",
                is_flag=True,
                is_eager=True,
                expose_value=False,
                callback=show,
                help="List the names and exit.",
            ),
            click.option(
                "--out",
                type=folder,
                default=default_folder,
                show_default=True,
                help="Folder for the pictures, as NAME.png.",
            ),
            click.argument(
                "modules", metavar="[NAME]...", nargs=-1, type=click.Choice(names), callback=load
            ),
        ):
            command = parameter(command)
        return command

    return decorate


@contextmanager
def _picture(folder: Path | None, name: str) -> "Iterator[Figure]":
    """A figure that needs no display, saved into `folder` if there is one."""
    from matplotlib import style
    from matplotlib.figure import Figure

    if folder is not None:
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise click.FileError(str(folder), error.strerror) from None
    with style.context("tableau-colorblind10"):
        figure = Figure(figsize=(6, 4), layout="constrained")
        yield figure
        if folder is not None:
            figure.savefig(folder / f"{name}.png", dpi=150)


@click.group()
def main() -> None:
    """Figures and validation for E, Ma and Wu, Machine Learning from a Continuous Viewpoint I."""


@main.command()
@_selection(figures, "figures")
def reproduce(modules: dict[str, ModuleType], out: Path) -> None:
    """Draw the paper's figures from real runs (all of them, unless named)."""
    for name, module in modules.items():
        with _picture(out, name) as figure:
            module.draw(figure)
        click.echo(out / f"{name}.png")


@main.command()
@_selection(studies, None)
@click.option("--small", is_flag=True, help="Run the long studies at the sizes of the test suite.")
def validate(modules: dict[str, ModuleType], out: Path | None, small: bool) -> None:
    """Run the studies (all of them, unless named), and exit with 1 if any check misses."""
    verdicts = []
    for name, module in modules.items():
        click.echo(name)
        if (needed := getattr(module, "NEEDS", None)) and not importlib.util.find_spec(needed):
            click.echo(f"  not run: it needs the extra spectralflow[{needed}]")
            continue
        with _picture(out, name) as figure:
            sizes = getattr(module, "SMALL", {}) if small else {}
            for check in module.run(figure.subplots(), **sizes):
                click.echo(check)
                verdicts.append(check.passed)
    click.echo(f"{sum(verdicts)} of {len(verdicts)} checks met")
    sys.exit(0 if all(verdicts) else 1)
