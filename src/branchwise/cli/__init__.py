"""The command line. Commands import what they need when they run, so that `--help` is quick."""

import sys
from importlib import import_module
from typing import Annotated

import typer

from branchwise.cli.terminal import session

app = typer.Typer(
    help="Decision trees: learn one from a table, or write one down and solve it.",
    epilog="Try: branchwise fit example:penguins --target species\n\n"
    "Or: branchwise solve example:oil",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
# Each is a function in the module of its own name.
_LEARNING = ("fit", "predict", "prune", "show", "steps", "compare")
_DECIDING = ("solve", "sensitivity", "simulate", "policy")
_RULING = ("table", "diff", "ssvc", "identify", "ask")
_SHOWING = ("plot", "report", "explain", "importance", "shap", "dependence")
_OTHERS = ("export", "studio", "examples")
for name in (*_LEARNING, *_DECIDING, *_RULING, *_SHOWING, *_OTHERS):
    app.command()(getattr(import_module(f"{__name__}.{name}"), name))


def _print_version(is_asked: bool) -> None:
    if is_asked:
        from branchwise import __version__

        print(f"branchwise {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option(
            "--version", callback=_print_version, is_eager=True, help="Print the version."
        ),
    ] = False,
) -> None:
    pass


def main(arguments: list[str] | None = None) -> None:
    """Run a command and exit: with 0, with 2 for bad input, or with 130 if interrupted."""
    with session():
        app(sys.argv[1:] if arguments is None else arguments, prog_name="branchwise")
