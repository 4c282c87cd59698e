"""`graftboost predict` and `graftboost eval`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from graftboost.cli import options, terminal
from graftboost.core.base.arrays import Array

if TYPE_CHECKING:
    from graftboost.auto import AutoModel


def predict(
    model_file: options.Model,
    data: options.Data,
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="A .csv or .parquet file; else CSV is printed."),
    ] = None,
    keep: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN", help="Copy a column, such as an ID.")
    ] = None,
    coverage: Annotated[
        float | None,
        typer.Option(metavar="SHARE", help="Add intervals, or sets of classes, such as for 0.9."),
    ] = None,
    ignore: options.Ignore = None,
    read: options.Read = None,
) -> None:
    """Write a prediction for each row, in the same order."""
    how = options.reader_options(read, keep=keep, ignore=ignore)
    from graftboost.auto import AutoModel
    from graftboost.cli import reading, writing

    if out is not None:
        options.check_output(out, model_file, data)
        writing.check_format(out)
    model = AutoModel.load(model_file)
    rows = reading.read_for(model, data, how, is_labelled=False)
    writing.write(out, rows.get("keep"), _predictions(model, rows, coverage))


def _predictions(
    model: "AutoModel", rows: dict[str, Any], coverage: float | None
) -> dict[str, Array]:
    from graftboost.auto import uncertainty

    data = model.read(
        rows["data"], **{name: rows[name] for name in ("base_margin", "missing") if name in rows}
    )
    if model.classes is None:
        objective, values = model.learner.components.objective, model.predict(data)
        if objective.predicts_distribution:
            columns = {"prediction": values, **model.predict_distribution(data).parameters}
        else:
            columns = _by_output("prediction", values, objective.output_names)
        if coverage is not None:
            bounds = uncertainty.intervals(model, data, coverage)
            columns |= _by_output("lower", bounds[..., 0]) | _by_output("upper", bounds[..., 1])
        return columns
    chances = model.predict_proba(data)
    columns = _by_output("prediction", model.likeliest(chances))
    if model.is_multilabel:
        columns |= _by_output("probability", chances)
    else:
        columns |= {f"probability_{name}": chances[:, at] for at, name in enumerate(model.classes)}
    if coverage is not None:
        masks = uncertainty.sets(model, data, coverage)
        for at, name in enumerate(model.classes):
            columns |= _by_output(f"in_set_{name}", masks[..., at])
    return columns


def _by_output(name: str, values: Array, outputs: tuple[str, ...] = ()) -> dict[str, Array]:
    if values.ndim == 1:
        return {name: values}
    labels = outputs if len(outputs) == values.shape[1] else range(values.shape[1])
    return {f"{name}_{label}": column for label, column in zip(labels, values.T, strict=True)}


def evaluate(
    model_file: options.Model,
    data: options.Data,
    label: options.Label = None,
    metric: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="A metric, in place of the model's.")
    ] = None,
    settings: options.Set = None,
    weight: options.Weight = None,
    qid: options.Qid = None,
    fields: options.Field = None,
    ignore: options.Ignore = None,
    read: options.Read = None,
) -> None:
    """Score a model on labelled rows."""
    how = options.reader_options(
        read, label=label, weight=weight, qid=qid, fields=fields, ignore=ignore
    )
    from graftboost.auto import AutoModel
    from graftboost.cli import reading

    params = {"eval_metric": metric} if metric else {}
    model = AutoModel.load(model_file, **params | options.parameter_changes(settings, params))
    rows = reading.read_for(model, data, how, is_labelled=True)
    terminal.show_table(list(model.evaluate(**rows).items()), indent="")
