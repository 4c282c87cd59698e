"""No setting is silently ignored: with each booster and updater, it acts or is reported by name."""

import warnings

import numpy as np
import pytest

import graftboost as gb
from graftboost.core.base.parameters import parameters_of
from support import table

# A value that must change the model, and what else has to be set for that.
CHANGES = {
    "eta": (0.11, {}),
    "reg_lambda": (30, {}),
    "reg_alpha": (3, {}),
    "max_delta_step": (0.1, {}),
    "gamma": (9, {}),
    "max_depth": (2, {}),
    "max_leaves": (5, {}),
    "grow_policy": ("lossguide", {"max_leaves": 5}),
    "min_child_weight": (40, {}),
    "min_data_in_leaf": (40, {}),
    "monotone_constraints": ([-1, -1], {}),
    "interaction_constraints": ([[0], [1], [2]], {}),
    "colsample_bytree": (0.4, {}),
    "colsample_bylevel": (0.4, {}),
    "colsample_bynode": (0.4, {}),
    "allowed_features": ([1, 2], {}),
    "subsample": (0.5, {}),
    "sampling_method": ("gradient_based", {"subsample": 0.5}),
    "bagging_freq": (3, {"subsample": 0.5}),
    "top_rate": (0.5, {"row_sampler": "goss"}),
    "other_rate": (0.5, {"row_sampler": "goss"}),
    "extra_trees": (True, {}),
    "path_smooth": (30, {}),
    "feature_contri": ([0, 1, 1, 1], {}),
    "monotone_penalty": (4, {"monotone_constraints": [1, 1]}),
    "cegb_penalty_split": (0.1, {}),
    "cegb_tradeoff": (9, {"cegb_penalty_split": 0.01}),
    "max_cat_to_onehot": (99, {}),
    "max_cat_threshold": (2, {}),
    "cat_smooth": (30, {}),
    "cat_l2": (30, {}),
    "min_data_per_group": (60, {}),
    "max_bin": (4, {}),
    "max_bin_by_feature": ([4] * 4, {}),
    "min_data_in_bin": (60, {}),
    "forced_bins": ({0: [0.123]}, {"max_bin": 2}),
    "use_missing": (False, {}),
    "zero_as_missing": (True, {}),
    "default_direction": ("left", {}),
    "opt_dense_col": (0.5, {}),
    "num_parallel_tree": (2, {"subsample": 0.5}),
    "multi_strategy": ("multi_output_tree", {}),
    "linear_tree": (True, {}),
    "linear_lambda": (30, {}),
    "refit_leaves": (True, {}),
    "refresh_leaf": (False, {"cat_l2": 1}),
    "process_type": ("update", {}),
    "rate_drop": (0.9, {}),
    "one_drop": (True, {"rate_drop": 0.01}),
    "skip_drop": (1, {"rate_drop": 0.9}),
    "normalize_type": ("forest", {"rate_drop": 0.9}),
    "sample_type": ("weighted", {"rate_drop": 0.6}),
    "max_drop": (1, {"rate_drop": 0.9}),
    "drop_rounds": (True, {"rate_drop": 0.9}),
    "tolerance": (9, {}),
    "feature_selector": ("shuffle", {}),
    "top_k": (1, {}),
}
# They choose the components, or are meant to leave the model as it is.
OTHERS = {"tree_method", "updater", "split_rule"}
OTHERS |= {"enable_bundle", "force_row_wise", "force_col_wise"}
# They need binary labels or queries, which tests/samplers has.
OTHERS |= {"pos_bagging_fraction", "neg_bagging_fraction", "bagging_by_query"}
SETUPS = {
    "hist": {},
    "approx": {"tree_method": "approx"},
    "exact": {"tree_method": "exact"},
    "revised": {"updater": "hist,refresh,prune"},
    "linear leaves": {"updater": "hist,linear_leaves"},
    "dart": {"booster": "dart", "rate_drop": 0.5},
    "shotgun": {"booster": "linear"},
    "coord_descent": {"booster": "linear", "updater": "coord_descent"},
}


def test_every_parameter_is_covered():
    registries = (gb.registry.boosters, gb.registry.samplers, gb.registry.updaters)
    classes = [registry.get(name) for registry in registries for name in registry.names()]
    built_in = [kind for kind in classes if kind.__module__.startswith("graftboost.")]
    names = {field.name for kind in built_in for field in parameters_of(kind)}
    assert names | {"sampling_method"} == {*CHANGES, *OTHERS}


def outcome(X, data, params):
    """Return the predictions, or None after an error, and all that was said."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            predicted, error = gb.Learner.create(params).fit(data, 6).predict(X), ""
        except gb.ParameterError as refusal:
            predicted, error = None, str(refusal)
    return predicted, " ".join([error, *(str(warning.message) for warning in caught)])


@pytest.mark.parametrize("setup", SETUPS)
def test_each_acts_or_is_reported(setup):
    X, y = table(300, 4)
    X[:, 3] = np.digitize(y + X[:, 2], np.linspace(-2, 2, 11)) * 5 % 13
    has_categories = setup not in ("exact", "shotgun", "coord_descent")
    types = list("qqqc" if has_categories else "qqqq")
    data, ignored = gb.Dataset(X, np.c_[y, y * y], feature_types=types), set()
    for name, (value, needed) in CHANGES.items():
        before, refusal = outcome(X, data, SETUPS[setup] | needed)
        if before is None and any(other in refusal for other in needed):
            continue  # What it needs is refused by name.
        after, said = outcome(X, data, SETUPS[setup] | needed | {name: value})
        if name not in said and np.array_equal(before, after):
            ignored.add(name)
    assert ignored == ({"linear_tree"} if setup == "linear leaves" else set())  # It is so already.


def test_opt_dense_col_needs_a_learnt_direction():
    with pytest.warns(gb.GraftboostWarning, match="'opt_dense_col' has no effect"):
        gb.Learner.create(tree_method="exact", opt_dense_col=0.5, default_direction="right")


@pytest.mark.parametrize("directions", [[0, -1], "(1,0)", {"a": 1}], ids=repr)
def test_a_constraint_that_a_linear_model_would_break_is_refused(directions):
    with pytest.raises(gb.ParameterError, match="linear model cannot keep 'monotone_constraints'"):
        gb.Learner.create(booster="linear", monotone_constraints=directions)


@pytest.mark.parametrize("empty", ["()", "", [], {}, (0, 0), {"a": 0}], ids=repr)
def test_a_constraint_that_asks_nothing_is_only_reported(empty):
    with pytest.warns(gb.GraftboostWarning, match="'monotone_constraints' has no effect"):
        gb.Learner.create(booster="linear", monotone_constraints=empty)
