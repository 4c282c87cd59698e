"""Printing. Names come from files, so their control characters are escaped."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
import typer

from graftboost.core.contracts.booster import Describes
from graftboost.core.model.linear_model import LinearModel

if TYPE_CHECKING:
    from graftboost.auto import AutoModel


def printable(text: object) -> str:
    """Spell out control characters, line ends and marks of direction."""
    return "".join(mark if mark.isprintable() else ascii(mark)[1:-1] for mark in str(text))


def say(line: str = "") -> None:
    typer.echo(printable(line))


def complain(kind: str, message: str) -> None:
    typer.echo(f"{kind}: {printable(' '.join(message.splitlines()))}", err=True)


def show_table(rows: Sequence[Sequence[object]], indent: str = "  ") -> None:
    """Print aligned columns. Each row stays on one line however long, for grep."""
    cells = [
        [printable(f"{at:.6g}" if isinstance(at, float) else at) for at in row] for row in rows
    ]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        say(indent + "  ".join(map(str.ljust, row, widths)).rstrip())


def show_section(title: str, entries: Mapping[str, object]) -> None:
    if entries:
        say(f"{title}:")
        show_table(list(entries.items()))


def say_how_split(validation: Mapping[str, str | None]) -> None:
    """Tell what the validation splits heeded, if anything."""
    if groups := validation["groups"]:
        say(f"Validation keeps groups whole: {groups}.")
    if time := validation["time"]:
        say(f"Validation holds out the future: {time}.")


def show_top_features(model: "AutoModel", count: int) -> None:
    """Rank by share of the total gain, or else of the importances that the booster gives."""
    if not isinstance(model.learner.components.booster, Describes):
        return
    scores = np.abs(model.importance("total_gain" if model.has_trees else None))
    scores = scores.reshape(model.num_features, -1).sum(axis=1)
    names = model.feature_names
    shares = {
        names[at] if names else f"f{at}": f"{scores[at] / scores.sum():6.1%}"
        for at in np.argsort(-scores, kind="stable")[:count]
        if scores[at] > 0
    }
    is_linear = isinstance(model.learner.snapshot().model, LinearModel)
    measure = "gain" if model.has_trees else "coefficient" if is_linear else "importance"
    show_section(f"Top features, by {measure}", shares)
