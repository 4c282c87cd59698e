"""The entry point: registers the commands, and prints any error as one line.

Each command imports the heavy libraries only when it runs, so that `--help` is quick.
"""

import io
import os
import sys
import warnings
from collections.abc import Sequence

import typer

from graftboost.cli import commands, models, plugins, prediction, training, warmup
from graftboost.cli.terminal import complain
from graftboost.plugins.errors import GraftboostError

_TRACEBACK = "GRAFTBOOST_TRACEBACK"


def _app_for(command: str) -> typer.Typer:
    app = typer.Typer(
        help="Gradient boosting on CSV, Parquet and LIBSVM files.",
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
    )
    app.command()(training.train)
    app.command()(prediction.predict)
    app.command("eval")(prediction.evaluate)
    app.command()(training.cv)
    app.command()(models.inspect)
    app.command()(models.convert)
    app.command()(warmup.warmup)
    app.add_typer(plugins.app, name="plugins")
    if command not in commands.BUILT_IN:  # So no plugin's command can get in their way.
        commands.add_to(app, command)
    return app


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    sys.exit(run(sys.argv[1:]))


def run(arguments: Sequence[str]) -> int:
    """Run a command, and return its exit status."""
    command, *rest = arguments or ["--help"]
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: complain("warning", str(message))
        try:
            status = _app_for(command)([command, *rest], "graftboost", standalone_mode=False)
        except (KeyboardInterrupt, typer.Abort):
            return 130
        except Exception as error:
            if os.environ.get(_TRACEBACK):
                raise
            return _report(error, command)
    return status if isinstance(status, int) else 0


def _report(error: Exception, command: str) -> int:
    # Usage errors are click's in some releases of typer, and its own in others.
    if hasattr(error, "format_message"):
        if type(error).__name__ == "NoArgsIsHelpError":
            typer.echo(error.format_message(), err=True)
        else:
            complain("error", error.format_message())
        return 2
    notes = "".join(f" {note}" for note in getattr(error, "__notes__", ()))  # They name plugins.
    if isinstance(error, OSError) and error.strerror:
        complain("error", error.strerror + (f": {error.filename}" if error.filename else ""))
    elif isinstance(error, ModuleNotFoundError) and error.name == "pyarrow":
        complain("error", "Reading files needs pyarrow, from graftboost's extra 'files'.")
    elif isinstance(error, GraftboostError | OSError | ImportError):
        complain("error", f"{error}{notes}")
    else:
        provider = None if command in commands.BUILT_IN else commands.registry.provider(command)
        place = f" in the command {command!r} from {provider}" if provider else ""
        advice = f"Set {_TRACEBACK}=1 to see where it arose."
        complain("error", f"Unexpected {error!r}{place}.{notes} {advice}")
    return 1
