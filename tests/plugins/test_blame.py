"""Whatever a plugin raises says which plugin it was."""

import attrs
import numpy as np
import pytest

import graftboost as gb
from graftboost import extend, testing
from graftboost import formula as f
from graftboost.cli.app import run

DATA = testing.example_data(rows=100)


def failing(base, method):
    def fail(*_):
        raise KeyError("oops")

    return attrs.frozen(type("Mine", (base,), {method: fail}))


@pytest.mark.parametrize(
    ("role", "base", "method"),
    [
        *(
            ("booster", extend.GBTree, method)
            for method in ("boost", "add_margin", "catch_up", "margin_to_score", "select")
        ),
        ("row_sampler", extend.RowSampler, "sample"),
        ("column_sampler", extend.ColumnSampler, "sample"),
        ("updater", gb.registry.updaters.get("hist"), "update"),
        ("eval_metric", gb.registry.metrics.get("rmse"), "evaluate"),
        *(
            ("objective", gb.registry.objectives.get("reg:squarederror"), method)
            for method in ("gradients", "intercept", "step_limits", "inverse_link")
        ),
    ],
)
def test_any_exception_keeps_its_type_and_names_the_plugin(role, base, method):
    learner = gb.Learner.create({role: failing(base, method)()})
    with pytest.raises(KeyError, match="oops") as caught:
        learner.fit(DATA, 2, evals={"new": DATA.with_fields()})[:1]
    assert f"{role.removeprefix('eval_').replace('_', ' ')} 'Mine'" in caught.value.__notes__[0]


def test_the_command_line_names_it_too(tmp_path, capsys):
    (table := tmp_path / "table.csv").write_text("x,y\n" + "1,0.5\n2,1.5\n" * 20)
    gb.registry.samplers.register("mine")(failing(extend.RowSampler, "sample"))
    options = ["--label", "y", "--rounds", "1", "--set", "row_sampler=mine"]
    try:
        assert run(["train", str(table), *options, "--out", str(tmp_path / "model.ubj")]) == 1
    finally:
        gb.registry.samplers.unregister("mine")
    assert "row sampler 'mine'" in capsys.readouterr().err


def test_compiled_gradients_that_fail_in_a_later_round_name_the_objective():
    class Late(extend.CompiledObjective):
        default_metric = "rmse"

        def write_pairs(self, request):
            request.pairs[:] = np.nan if request.round == 2 else 1

    with pytest.raises(gb.DataError, match="objective 'Late': The gradient must be finite"):
        gb.Learner.create(objective=Late(), base_score=0).fit(DATA, 3)


def test_a_formula_is_named_once():
    class Logarithmic(f.FormulaObjective):
        def loss(self, margin, label):
            return (margin - f.log(label)) ** 2

    with pytest.raises(gb.DataError, match=r"^For the objective 'Logarithmic': The loss must take"):
        gb.Learner.create(objective=Logarithmic()).fit(DATA, 1)
