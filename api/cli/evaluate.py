"""`graftboost eval`."""

from typing import Annotated

import typer

from graftboost.cli import options, terminal


def evaluate(
    model_file: options.Model,
    data: options.Data,
    label: options.Label = None,
    metric: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="A metric, in place of the model's.")
    ] = None,
    weight: options.Weight = None,
    qid: options.Qid = None,
    ignore: options.Ignore = None,
    read: options.Read = None,
) -> None:
    """Score a model on labelled rows."""
    how = options.reader_options(read, label=label, weight=weight, qid=qid, ignore=ignore)
    from graftboost.auto import AutoModel
    from graftboost.cli import reading

    model = AutoModel.load(model_file, **({"eval_metric": metric} if metric else {}))
    rows = reading.read_for(model, data, how, is_labelled=True)
    terminal.show_table(list(model.evaluate(**rows).items()), indent="")
