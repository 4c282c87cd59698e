"""`graftboost train`."""

from pathlib import Path
from typing import Annotated

import typer

from graftboost.cli import options, terminal


def train(
    data: options.Data,
    out: Annotated[Path, typer.Option(metavar="FILE", help="The model: .json, else UBJSON.")],
    label: options.Label = None,
    valid: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Rows that choose the rounds.")
    ] = None,
    settings: options.Set = None,
    config: options.Config = None,
    rounds: options.Rounds = None,
    task: options.Task = None,
    weight: options.Weight = None,
    qid: options.Qid = None,
    ignore: options.Ignore = None,
    categorical: options.Categorical = None,
    read: options.Read = None,
    progress: options.Progress = None,
) -> None:
    """Train a model, choosing whatever is not set."""
    options.check_output(out, data, valid, config)
    arguments = options.training_arguments(config, settings, rounds)
    how = options.reader_options(
        read, label=label, weight=weight, qid=qid, ignore=ignore, categorical=categorical
    )
    from graftboost import auto
    from graftboost.cli import reading, tasks

    rows = reading.read_labelled(data, how)
    evals = {"valid": reading.read_alike(valid, rows, how)} if valid else {}
    model = auto.fit(
        **rows, **tasks.with_task(arguments, task, rows), evals=evals, progress=progress
    )
    reading.remember(model, rows, how)
    source = f"Scores on {valid.name}" if valid else "Scores on held-out rows"
    terminal.show_section(source, model.validation_scores)
    if not model.validation_scores:
        terminal.say("No rows were held out, so there are no scores. See --valid, and `cv`.")
    terminal.show_top_features(model, 10)
    model.save(out)
    terminal.say(f"Wrote {out}, with {model.num_rounds} rounds.")
