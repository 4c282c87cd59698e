"""`graftboost plugins`: list the components, show one, or start a package of your own."""

import inspect
from pathlib import Path
from typing import Annotated, Any

import attrs
import typer

from graftboost import registry as public
from graftboost.cli import commands, scaffold
from graftboost.cli.terminal import show_table
from graftboost.core.base.parameters import Parameter, describe_type, parameters_of
from graftboost.core.learner import registries
from graftboost.plugins.discovery import DISABLING
from graftboost.plugins.errors import PluginError, suggest
from graftboost.plugins.registry import Registry

app = typer.Typer(no_args_is_help=True, help="List components, or start a package of your own.")

_REGISTRIES: tuple[Registry[Any], ...] = (
    *(getattr(public, kind) for kind in public.__all__),
    commands.registry,
)


@app.command("list")
def list_components() -> None:
    """Show each component's kind, name and distribution, and whether it loads."""
    rows = [
        (_kind(registry), offer.name, offer.provider, _status(registry, offer.name))
        for registry in _REGISTRIES
        for offer in sorted(registry.offers(), key=lambda offer: offer.name)
    ]
    discovery = registries.discovery
    rows += [("-", "-", provider, f"failed: {cause}") for provider, cause in discovery.problems]
    rows += [("-", "-", provider, f"disabled by {DISABLING}") for provider in discovery.disabled]
    show_table([("KIND", "NAME", "DISTRIBUTION", "STATUS"), *rows], indent="")


@app.command()
def show(name: Annotated[str, typer.Argument(help="A name from `plugins list`.")]) -> None:
    """Show a component's parameters."""
    found = [registry for registry in _REGISTRIES if name in registry.names()]
    if not found:
        known = [known for registry in _REGISTRIES for known in registry.names()]
        raise PluginError(
            f"No component is named {name!r}.{suggest(name, known)} "
            "`graftboost plugins list` shows them all, and any plugin that failed."
        )
    for registry in found:
        component = registry.get(name)
        typer.echo(f"{name}: {_kind(registry)} from {registry.provider(name)}")
        typer.echo(inspect.cleandoc(component.__doc__ or "").partition("\n\n")[0] + "\n")
        if registry is commands.registry:
            typer.echo(f"For its options, run: graftboost {name} --help")
        elif rows := list(dict.fromkeys(map(_describe, parameters_of(component)))):
            show_table([("PARAMETER", "DEFAULT", "VALUES", "MEANING"), *rows], indent="")
        else:
            typer.echo("It has no parameters.")


@app.command()
def new(
    name: Annotated[str, typer.Argument(help="The package's name, such as my-loss.")],
    kind: Annotated[
        str, typer.Option("--kind", metavar="KIND", help=f"One of {', '.join(scaffold.kinds())}.")
    ] = "default",
) -> None:
    """Write an installable package with tests into ./NAME: by default, a loss and a metric."""
    scaffold.write_package(name, Path(name), kind)
    typer.echo(f'Wrote {name}. Next:\n  pip install -e "./{name}[test]"\n  pytest {name}')


def _kind(registry: Registry[Any]) -> str:
    return registry.kind.removesuffix("s")


def _status(registry: Registry[Any], name: str) -> str:
    try:
        component = registry.get(name)
        if registry is not commands.registry:
            parameters_of(component)
    except PluginError as error:
        return f"failed: {error}".replace("\n", " ")
    return "ok"


def _describe(field: Parameter) -> tuple[str, ...]:
    declaration, default = field.declaration, field.default
    values = declaration.range
    if not declaration.choices:
        values = f"{describe_type(field.type)} {values}".strip()
    shown = (
        "required" if default is attrs.NOTHING else "unset" if default is None else repr(default)
    )
    return ", ".join(field.spellings), shown, values, declaration.help
