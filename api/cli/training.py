"""`graftboost train` and `graftboost cv`."""

from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer

from graftboost.cli import options, terminal
from graftboost.core.learner import model_files
from graftboost.core.learner.splitting import Splitter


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
    effort: options.Effort = None,
    time_limit: options.TimeLimit = None,
    task: options.Task = None,
    weight: options.Weight = None,
    qid: options.Qid = None,
    group: options.Group = None,
    time: options.Time = None,
    fields: options.Field = None,
    ignore: options.Ignore = None,
    categorical: options.Categorical = None,
    read: options.Read = None,
    progress: options.Progress = None,
) -> None:
    """Train a model, choosing whatever is not set."""
    options.check_output(out, data, valid, config)
    format = model_files.format_for(out)  # It may refuse, so ask before the work is done.
    arguments = options.training_arguments(
        config, settings, num_rounds=rounds, effort=effort, time_limit=time_limit
    )
    how = options.reader_options(
        read,
        label=label,
        weight=weight,
        qid=qid,
        fields=fields,
        ignore=ignore,
        categorical=categorical,
    )
    from graftboost import auto
    from graftboost.auto import uncertainty
    from graftboost.cli import reading, tasks

    rows = reading.read_labelled(data, how, groups=group, time=time)
    evals = {"valid": reading.read_alike(valid, rows, how)} if valid else {}
    model = auto.fit(
        **rows, **tasks.with_task(arguments, task, rows), evals=evals, progress=progress
    )
    reading.remember(model, rows, how)
    source = f"Scores on {valid.name}" if valid else "Scores on held-out rows"
    terminal.show_section(source, model.validation_scores)
    terminal.say_how_split(uncertainty.validation_of(model))
    if not model.validation_scores:
        terminal.say("No rows were held out, so there are no scores. See --valid, and `cv`.")
    terminal.show_top_features(model, 10)
    model.save(out, format)
    terminal.say(f"Wrote {out}, with {model.num_rounds} rounds.")


def cv(
    data: options.Data,
    label: options.Label = None,
    folds: Annotated[int, typer.Option(metavar="N", min=2, help="The number of folds.")] = 5,
    settings: options.Set = None,
    config: options.Config = None,
    rounds: options.Rounds = None,
    effort: options.Effort = None,
    time_limit: options.TimeLimit = None,
    task: options.Task = None,
    weight: options.Weight = None,
    qid: options.Qid = None,
    group: options.Group = None,
    time: options.Time = None,
    fields: options.Field = None,
    ignore: options.Ignore = None,
    categorical: options.Categorical = None,
    read: options.Read = None,
    progress: options.Progress = None,
) -> None:
    """Estimate how well `train` does, by cross-validation."""
    arguments = options.training_arguments(
        config, settings, num_rounds=rounds, effort=effort, time_limit=time_limit
    )
    how = options.reader_options(
        read,
        label=label,
        weight=weight,
        qid=qid,
        fields=fields,
        ignore=ignore,
        categorical=categorical,
    )
    from graftboost import auto
    from graftboost.cli import reading, tasks

    rows = reading.read_labelled(data, how, groups=group, time=time)
    if "weight" in rows:
        rows = reading.take(rows, rows["weight"] != 0)
    arguments = tasks.with_task(arguments, task, rows)
    splitter = _splitter(rows, arguments)
    terminal.say_how_split(splitter.description)
    plain = {name: value for name, value in rows.items() if name not in reading.SPLIT_BY}
    scores = [
        auto.fit(**reading.take(rows, split.train), **arguments, progress=progress).evaluate(
            **reading.take(plain, split.valid)
        )
        for split in splitter.folds(folds)
    ]
    by_metric = [[fold[name] for fold in scores] for name in scores[0]]
    terminal.show_table(
        [
            ["fold", *scores[0]],
            *([number, *fold.values()] for number, fold in enumerate(scores, 1)),
            ["mean", *(float(np.mean(values)) for values in by_metric)],
            ["std", *(float(np.std(values, ddof=1)) for values in by_metric)],
        ],
        indent="",
    )


def _splitter(rows: dict[str, Any], arguments: dict[str, Any]) -> Splitter:
    from graftboost.auto.rows import read_rows_and_splitter
    from graftboost.core.learner.wiring import wire

    rows = dict(rows)
    stated = {name: rows.pop(name, None) for name in ("groups", "time")}
    seed = wire({**arguments["params"], "verbosity": 0}).context.seed
    return read_rows_and_splitter(rows, arguments["task"], **stated, seed=seed)[2]
