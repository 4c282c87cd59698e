"""Training on a raw table."""

from collections.abc import Mapping, Sequence
from typing import Any

from graftboost.auto import labels, recipes, rules, splitting
from graftboost.auto.encoding import Encoding
from graftboost.auto.model import AutoModel
from graftboost.auto.record import ATTRIBUTE, Record, Task
from graftboost.auto.statistics import Evidence
from graftboost.core.contracts.callback import Callback
from graftboost.core.data.dataset import Dataset
from graftboost.core.errors import DataError
from graftboost.core.learner import Learner
from graftboost.core.wiring import wire


def fit(
    data: Any,
    label: Any = None,
    *,
    task: Task,
    params: Mapping[str, Any] | None = None,
    num_rounds: int | None = None,
    early_stopping_rounds: int | None = None,
    validation_fraction: float | None = 0.2,
    evals: Mapping[str, Mapping[str, Any]] | None = None,
    callbacks: Sequence[Callback] = (),
    progress: bool | None = None,
    **fields: Any,
) -> AutoModel:
    """Train a model, choosing whatever `params` and `num_rounds` leave unset or None.

    `fields` are a Dataset's other arguments, such as `weight`, `qid` and `base_margin`. Each of
    `evals` is a dict of a Dataset's arguments, `data` and `label` included.

    The rounds are chosen on the last of `evals`, or else on a `validation_fraction` of the rows,
    which is then trained on too; None holds nothing out. `num_rounds` fixes them, unless
    `early_stopping_rounds` makes it a limit.
    """
    params = {name: value for name, value in (params or {}).items() if value is not None}
    classes = labels.classes_in(labels.read_labels(label)) if task == "classification" else None
    raw = Dataset(data, **labels.with_class_numbers({"label": label, **fields}, classes))
    if raw.weight is not None:
        raw = raw.subset(raw.weight > 0)
    if raw.num_rows < 2:
        raise DataError(
            f"Training needs at least 2 rows, but the data has {raw.num_rows} sample(s)."
        )
    objective = {"regression": "reg:squarederror", "ranking": "rank:ndcg"}.get(task)
    params.setdefault(
        "objective", objective or ("multi:softprob" if len(classes) > 2 else "binary:logistic")
    )
    components = wire(params)
    margin = Learner(components).fit(raw, 0, progress=False).predict(raw, output="margin")
    evidence = Evidence.of(components.objective.gradients(margin, raw.targets)[0], raw.targets)
    recipe = recipes.recipe_for(data, raw, evidence, params, True)
    encoding, train = Encoding.learn(recipe, raw, evidence, 0)
    if "learning_rate" in params:
        params["eta"] = params.pop("learning_rate")
    params = {**rules.tree_parameters(raw), **params}
    history, scores = {}, {}
    if num_rounds is None and not evals and validation_fraction and raw.num_rows >= 50:
        for mask in splitting.held_out(raw.targets, validation_fraction, 1, 0, classes is not None):
            pilot = Learner.create(params).fit(
                train.subset(~mask),
                2000,
                evals={"validation": train.subset(mask)},
                early_stopping_rounds=early_stopping_rounds or 30,
                progress=False,
            )
            num_rounds, history = pilot.num_rounds, pilot.history
            scores = {name: curve[num_rounds - 1] for name, curve in history["validation"].items()}
    record = Record(task=task, encoding=encoding, classes=classes, scores=scores)
    model = AutoModel(Learner.create(params), record)
    sets = {
        name: encoding.apply(Dataset(**labels.with_class_numbers(rows, classes)))
        for name, rows in (evals or {}).items()
    }
    model.learner.attributes[ATTRIBUTE] = record.to_text()
    model.learner.fit(
        train,
        num_rounds or 100,
        evals=sets,
        callbacks=callbacks,
        progress=progress,
        early_stopping_rounds=early_stopping_rounds if sets else None,
    )
    model.history = {**history, **model.learner.history}
    return model
