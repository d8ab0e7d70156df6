"""The ``lossmith`` command."""

import sys
from collections.abc import Sequence
from traceback import format_exc
from typing import Any, NoReturn

import typer

from lossmith import __version__
from lossmith.cli.fit import Fit
from lossmith.cli.loading import UserCodeError
from lossmith.cli.metrics import metrics
from lossmith.cli.options import Command, switch
from lossmith.cli.output import show_error, write
from lossmith.cli.predict import Predict
from lossmith.cli.score import Compare, Score
from lossmith.cli.terminal import INTERRUPTED, stop_promptly
from lossmith.cli.threshold import Threshold
from lossmith.cli.wording import with_flags
from lossmith.errors import InputError

__all__ = ["main"]

ERROR = 2

# Click's UsageError. Older Typers take it from Click, newer ones hold a copy, and none exports it.
_UsageError: Any = typer.BadParameter.__base__

app = typer.Typer(
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (Score, Compare, Threshold, Fit, Predict, metrics):
    app.command()(command)


@app.callback(invoke_without_command=True)
def _root(context: typer.Context, version: bool = switch("--version", "Show the version.")) -> None:
    """Score predictions with the loss and evaluation functions of machine learning."""
    if version:
        write(f"lossmith {__version__}\n")
        raise typer.Exit
    if context.invoked_subcommand is None:
        write(context.get_help() + "\n")


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    """Run the command, and exit with 0, with 1 if a requirement fails, or with 2 on any error."""
    if arguments is None:  # the process is ours, and not that of a program that calls us
        stop_promptly()
    try:
        parsed = app(arguments, prog_name="lossmith", standalone_mode=False)
        status = parsed.run() if isinstance(parsed, Command) else parsed
    except InputError as error:
        show_error(str(error) if isinstance(error, UserCodeError) else with_flags(str(error)))
        status = ERROR
    except _UsageError as error:
        show_error(f"{error.format_message()} (Use --help to list the options.)")
        status = ERROR
    except KeyboardInterrupt:
        status = INTERRUPTED
    except MemoryError:
        show_error("There is not enough memory. Score fewer rows, groups or metrics at a time.")
        status = ERROR
    except BaseException:  # a panic in Polars is no Exception, and Python would exit with 1
        show_error(f"lossmith failed unexpectedly.\n{format_exc().rstrip()}")
        status = ERROR
    sys.exit(status or 0)
