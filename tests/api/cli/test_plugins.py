"""Plugins' objectives, their parameters and their named fields, through the commands."""

import io

import attrs
import numpy as np
import pandas as pd
import pytest

import graftboost as gb
from graftboost.auto import AutoModel

ROWS = np.arange(120)
A = np.random.default_rng(0).normal(size=120)
GRADE = np.digitize(A, [-0.5, 0.5])
FRAME = pd.DataFrame({"a": A, "b": ROWS % 7})
TRAIN = "train rows.csv --label y --rounds 3 --out m.json --set objective="


@attrs.frozen
class Logit(gb.Objective):
    """Its metric says nothing of classes, but its link does."""

    tag: str = gb.parameter("", "Any text.")
    default_metric = "near"

    def gradients(self, margin, targets):
        chance = self.inverse_link(margin)
        return chance - targets.label, chance * (1 - chance)

    def inverse_link(self, margin):
        return 1 / (1 + np.exp(-margin))


@attrs.frozen
class Softmax(gb.Objective):
    default_metric = "mlogloss"

    def num_outputs(self, targets):
        return 3

    def gradients(self, margin, targets):
        chances = self.inverse_link(margin)
        return chances - np.eye(3)[targets.classes(3)], chances * (1 - chances)

    def inverse_link(self, margin):
        return np.exp(margin) / np.exp(margin).sum(axis=1, keepdims=True)


@attrs.frozen
class Offset(gb.Objective):
    """Squared error of the label less a field."""

    default_metric = "near"

    def gradients(self, margin, targets):
        return margin + targets.fields["offset"] - targets.label, np.ones_like(margin)


@attrs.frozen
class Near(gb.Metric):
    reach: float = gb.parameter(0.5, "The largest error that counts as near.")
    higher_is_better = True

    def evaluate(self, prediction, targets):
        error = prediction + targets.fields.get("offset", 0) - targets.label
        return float(targets.mean(abs(error) <= self.reach))


@pytest.fixture(autouse=True)
def _plugins():
    objectives, metrics = gb.registry.objectives, gb.registry.metrics
    plugins = [(objectives, Logit), (objectives, Softmax), (objectives, Offset), (metrics, Near)]
    for registry, plugin in plugins:
        registry.register(plugin.__name__.lower())(plugin)
    yield
    for registry, plugin in plugins:
        registry.unregister(plugin.__name__.lower())


def predicted(cli, file="rows.csv"):
    return pd.read_csv(io.StringIO(cli(f"predict m.json {file}")))


@pytest.mark.parametrize(
    ("objective", "classes"),
    [("logit", [1, 2]), ("logit", ["no", "yes"]), ("softmax", [5, 6, 9]), ("softmax", [*"xyz"])],
)
def test_a_plugins_classes_keep_their_labels(cli, objective, classes):
    label = np.array(classes)[GRADE.clip(0, len(classes) - 1)]
    FRAME.assign(y=label).to_csv("rows.csv", index=False)
    assert "Task: classification" in cli(TRAIN + objective)
    found = predicted(cli)
    assert list(found) == ["prediction", *(f"probability_{name}" for name in classes)]
    assert np.mean(found["prediction"] == label) > 0.9
    assert cli("eval m.json rows.csv")


@pytest.mark.parametrize(
    ("label", "options", "task"),
    [
        (GRADE / 2, "logit", "regression"),
        (GRADE > 0, "offset --field offset=b", "regression"),
        (GRADE, "offset --field offset=y --qid b", "ranking"),
    ],
)
def test_other_plugins_are_not_taken_for_classifiers(cli, label, options, task):
    FRAME.assign(y=1 * label).to_csv("rows.csv", index=False)
    assert f"Task: {task}" in cli(TRAIN + options)


def test_a_classifier_from_python_is_known_by_its_metric(cli):
    FRAME.to_csv("rows.csv", index=False)
    gb.Learner.create(objective="softmax").fit(gb.Dataset(FRAME, GRADE), 3).save("m.json")
    assert predicted(cli)["prediction"].tolist() == GRADE.tolist()


def test_parameters_reach_the_objective_and_the_metric(cli):
    FRAME.assign(y=1 * (A > 0)).to_csv("rows.csv", index=False)
    cli(TRAIN + "logit --set tag=1.10 --set reach=1")
    assert AutoModel.load("m.json").learner.components.objective.tag == "1.10"
    assert "1.10" in cli("inspect m.json")
    assert cli("eval m.json rows.csv").split() == ["near", "1"]
    assert cli("eval m.json rows.csv --set reach=0").split() == ["near", "0"]
    assert cli("eval m.json rows.csv --metric error").split() == ["error", "0"]


def test_a_model_knows_which_columns_were_fields(cli):
    frame = FRAME.assign(base=100.0 * ROWS, y=100.0 * ROWS + (A > 0), query=ROWS % 5)
    frame.to_csv("rows.csv", index=False)
    frame[::-1].to_parquet("valid.parquet")
    FRAME.to_csv("new.csv", index=False)
    options = "offset --set eta=1 --field offset=base --qid query"  # Queries reorder the rows.
    report = cli(f"{TRAIN}{options} --valid valid.parquet")
    assert float(report.split("near")[1].split()[0]) > 0.9
    assert AutoModel.load("m.json").feature_names == ("a", "b")
    assert cli("eval m.json valid.parquet") in report
    assert np.mean(predicted(cli, "new.csv")["prediction"].round() == (A > 0)) > 0.9
    scores = cli(f"cv rows.csv --label y --rounds 3 --folds 2 --set objective={options}")
    assert float(scores.split("mean")[1].split()[0]) > 0.9
    assert "no field 'offset'" in cli(TRAIN + "offset", fails=True)


def test_a_classifier_that_reads_a_field_predicts_without_it(cli):
    FRAME.assign(y=np.where(A > 0, "yes", "no"), offset=0).to_csv("rows.csv", index=False)
    cli(TRAIN + "offset --field offset")
    assert (predicted(cli)["prediction"] == "yes").tolist() == (A > 0).tolist()
