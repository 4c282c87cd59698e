import inspect
import shutil
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot

import graftboost.xgboost as xgb
from support import classes_of, table, train_xgboost, xgboost
from support.drawings import AWKWARD_NAMES, axes, homes, rendered_lines, texts

X, y = table(300)
STYLES = {
    "rankdir": "LR",
    "yes_color": "green",
    "no_color": "#123456",
    "condition_node_params": {"style": "filled,rounded", "shape": "box"},
    "leaf_node_params": {"fillcolor": "#e48038", "style": "filled"},
    "size": "9,9",
    "bgcolor": "ivory",
}

needs_dot = pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz is not installed")


def twins(data=X, label=y, params=None, **fields):
    """Return one model as our Booster and as XGBoost's."""
    theirs = train_xgboost(data, label, 3, {"max_depth": 3, **(params or {})}, **fields)
    return xgb.Booster(model_file=theirs.save_raw()), theirs


def words_of(ax):
    return {
        "titles": [ax.get_title(), ax.get_xlabel(), ax.get_ylabel()],
        "names": texts(ax.get_yticklabels()),
        "values": texts(ax.texts),
        "colours": [bar.get_facecolor() for bar in ax.patches],
        "grid": ax.xaxis.get_gridlines()[0].get_visible(),
    }


def places_of(ax):
    return np.r_[
        np.ravel([bar.get_bbox().bounds for bar in ax.patches]), ax.axis(), ax.get_yticks()
    ]


@pytest.mark.parametrize("name", ["plot_importance", "plot_tree", "to_graphviz"])
def test_the_signatures_are_xgboosts(name):
    ours, theirs = (
        [
            (p.name, p.kind, p.default)
            for p in inspect.signature(getattr(module, name)).parameters.values()
        ]
        for module in (xgb, xgboost())
    )
    assert ours == theirs


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"importance_type": "gain", "values_format": "{v:.2f}", "max_num_features": 3},
        {"title": None, "xlabel": None, "ylabel": "y", "grid": False, "show_values": False},
        {"xlim": (0, 5), "ylim": (1, 9), "height": 0.7, "color": ["r", "b"]},
    ],
)
def test_importance_is_drawn_as_xgboost_draws_it(options):
    ours, theirs = twins()
    drawn = xgb.plot_importance(ours, ax=axes(), **options)
    expected = xgboost().plot_importance(theirs, ax=axes(), **options)
    assert words_of(drawn) == words_of(expected)
    np.testing.assert_allclose(places_of(drawn), places_of(expected), rtol=1e-6)


def test_a_feature_map_and_a_model_that_holds_a_booster(tmp_path):
    (fmap := tmp_path / "map").write_text("".join(f"{at}\tname{at}\tq\n" for at in range(6)))
    ours, theirs = twins()

    class Estimator:
        def get_booster(self):
            return ours

    drawn = xgb.plot_importance(Estimator(), fmap=fmap, ax=axes())
    assert words_of(drawn) == words_of(xgboost().plot_importance(theirs, fmap=fmap, ax=axes()))
    source = xgb.to_graphviz(Estimator(), fmap=fmap).source
    assert source == xgboost().to_graphviz(theirs, fmap=fmap).source


def test_small_and_negative_scores_stay_in_view_and_names_stay_text():
    ax = xgb.plot_importance(dict(zip(AWKWARD_NAMES, [0.3, -0.2, 0.1, 0, 0.2], strict=True)))
    assert ax.get_xlim() == pytest.approx((-0.22, 0.33))
    assert all(0 < text.get_position()[0] < 0.33 for text in ax.texts)
    assert set(rendered_lines(ax)) >= set("\n".join(AWKWARD_NAMES).split("\n"))
    pyplot.close(ax.figure)


@pytest.mark.parametrize(
    "options",
    [{}, STYLES, {"with_stats": True, "tree_idx": -1}, {"no_color": "red", "tree_idx": 1}],
)
@pytest.mark.parametrize("has_categories", [False, True])
def test_the_dot_source_is_xgboosts(has_categories, options):
    frame, label = homes()
    frame = frame.astype({"town": "category"})
    ours, theirs = twins(frame, label, enable_categorical=True) if has_categories else twins()
    graph, expected = xgb.to_graphviz(ours, **options), xgboost().to_graphviz(theirs, **options)
    assert (type(graph), graph.source) == (type(expected), expected.source)


@needs_dot
def test_the_picture_is_xgboosts():
    ours, theirs = twins(params={"max_depth": 1})
    drawn = xgb.plot_tree(ours, ax=axes(), tree_idx=1, **STYLES)
    expected = xgboost().plot_tree(theirs, ax=axes(), tree_idx=1, **STYLES)
    np.testing.assert_array_equal(drawn.images[0].get_array(), expected.images[0].get_array())
    assert not drawn.axison


@needs_dot
def test_names_and_attributes_reach_graphviz_as_text():
    names = [*AWKWARD_NAMES[:3], 'a" \n    1 -> 2', "end\\"]
    codes = np.arange(120) % 6
    frame = pd.DataFrame({name: 1.0 * (codes == at) for at, name in enumerate(names)})
    booster = xgb.train({"lambda": 0}, xgb.DMatrix(frame, 3.0 ** (5 - codes)), 1)
    graph = xgb.to_graphviz(booster, label='a "title"', dpi=50, leaf_node_params={"shape": "box"})
    svg = ElementTree.fromstring(graph.pipe(format="svg"))
    drawn = " ".join("".join(svg.itertext()).split())
    assert all(" ".join(name.split()) in drawn for name in [*names, 'a "title"'])
    assert graph.source.count('shape="box"') == 6


def test_older_ways_of_calling_warn():
    booster = xgb.train({}, xgb.DMatrix(X, y), 3)
    expected = xgb.to_graphviz(booster, tree_idx=2).source
    with pytest.warns(FutureWarning, match="`num_trees` parameter is deprecated"):
        assert xgb.to_graphviz(booster, num_trees=2).source == expected
    with pytest.warns(FutureWarning, match="as keyword args"):
        assert xgb.plot_importance(booster, ax := axes()) is ax


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize(
    ("call", "error"),
    [
        (lambda lib, _: lib.plot_importance({}), ValueError),
        (lambda lib, _: lib.plot_importance([1]), ValueError),
        (lambda lib, model: lib.plot_importance(model, xlim=[0, 1], ax=axes()), ValueError),
        (lambda lib, model: lib.plot_importance(model, ylim=(0, 1, 2), ax=axes()), ValueError),
        (lambda lib, model: lib.plot_importance(model, importance_type="size"), None),
        (lambda lib, model: lib.to_graphviz(model, tree_idx=3), IndexError),
        (lambda lib, model: lib.to_graphviz(model, tree_idx=1, num_trees=2), ValueError),
    ],
)
def test_errors_are_of_xgboosts_types(call, error):
    for library, model in zip((xgb, xgboost()), twins(), strict=True):
        with pytest.raises(error or library.core.XGBoostError):
            call(library, model)


def test_a_linear_model_has_no_tree_and_its_classes_no_single_score():
    booster = xgb.train(
        {"booster": "gblinear", "num_class": 3}, xgb.DMatrix(X, classes_of(y, 3)), 1
    )
    with pytest.raises(xgb.core.XGBoostError, match="linear"):
        xgb.to_graphviz(booster)
    with pytest.raises(ValueError, match="a score for each output"):
        xgb.plot_importance(booster)


@pytest.mark.parametrize("name", ["a\x1bb", "a--\0-->", "a\ufffe", "a\ud800"], ids=ascii)
def test_plot_importance_writes_well_formed_svg(name):
    ax = xgb.plot_importance({name: 1}, ax=axes())
    assert ascii(name)[1:-1] in rendered_lines(ax)
