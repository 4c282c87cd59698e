"""The commands, put together."""

import typer

from graftboost.cli import plugins

app = typer.Typer(no_args_is_help=True, add_completion=False)
app.add_typer(plugins.app, name="plugins")


def main() -> None:
    app()
