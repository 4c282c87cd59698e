import itertools
import re

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot

import graftboost as gb
from graftboost import auto, plot
from support import classes_of, margins, table, train, trees_of
from support.drawings import axes, homes

FRAME, y = homes()


def read(ax):
    """Return the drawn tree as (text, {answer: subtree}), going by positions and lines alone."""
    boxes = [text for text in ax.texts if text.get_bbox_patch()]
    answers = [text for text in ax.texts if re.match("yes|no", text.get_text())]

    def nearest(candidates, point):
        return min(candidates, key=lambda text: np.hypot(*(text.get_position() - point)))

    branches = {box: {} for box in boxes}
    for line in ax.lines:
        start, _, corner, end = line.get_xydata()
        level = [box for box in boxes if box.get_position()[1] == start[1]]
        parent = nearest([box for box in level if box.get_position()[0] < start[0]], start)
        child = nearest(boxes, end)
        branches[parent][nearest(answers, corner).get_text()] = (child.get_text(), branches[child])
    root = min(boxes, key=lambda box: box.get_position()[0])
    return root.get_text(), branches[root]


def follow(node, row):
    """Return the text of the box at which a reader of the picture ends for a row."""
    while node[1]:
        name, test, rest = re.fullmatch(r"(\w+)\s(<|is|in) (.*)", node[0], re.DOTALL).groups()
        if pd.isna(row[name]) or (row[name] == 0 and "zero" in "".join(node[1])):
            word = "missing"
        elif test == "<":
            word = "yes" if row[name] < np.float32(rest) else "no"
        else:
            word = "yes" if row[name] in re.findall(r"\w+", rest) else "no"
        (node,) = (child for answer, child in node[1].items() if word in answer.split(", "))
    return node[0]


def leaves_for(ax, frame=FRAME):
    root = read(ax)
    return [follow(root, row) for row in frame.to_dict("records")]


@pytest.mark.parametrize(
    ("label", "params", "trees"),
    [
        (y, {}, 2),
        (y, {"booster": "dart", "rate_drop": 1}, 2),
        (y, {"num_parallel_tree": 2, "subsample": 0.5}, 4),
        (classes_of(y, 3), {"num_class": 3}, 6),
    ],
)
def test_following_the_pictures_gives_the_margins(label, params, trees):
    learner = train(FRAME, label, 2, {"max_depth": 3, **params})
    added = np.zeros((len(FRAME), len(learner.intercept)))
    for index in range(trees):
        ax = plot.tree(learner, index, ax=axes())
        output = int(ax.get_title().partition("class ")[2] or 0)
        added[:, output] += np.float64(leaves_for(ax))
    np.testing.assert_allclose(
        (learner.intercept + added).squeeze(), margins(learner, FRAME), atol=0.01
    )


def test_vector_leaves_list_every_output():
    learner = train(
        FRAME, np.c_[y, -y / 2], 1, {"max_depth": 2, "multi_strategy": "multi_output_tree"}
    )
    added = [
        np.float64(leaf[1:-1].split(",")) for leaf in leaves_for(plot.tree(learner, ax=axes()))
    ]
    np.testing.assert_allclose(learner.intercept + added, margins(learner, FRAME), atol=0.01)


def test_linear_leaves_show_their_formulas():
    learner = train(FRAME, y, 2, {"max_depth": 3, "linear_tree": True})[1]
    leaves = leaves_for(plot.tree(learner, ax=axes()))
    assert any("·" in leaf for leaf in leaves)
    for leaf, row, margin in zip(
        leaves, FRAME.to_dict("records"), margins(learner, FRAME), strict=True
    ):
        terms = re.findall(r"([+-]) (\S+) · (\w+)", leaf)
        value = float(leaf.split()[0]) + sum(float(s + size) * row[name] for s, size, name in terms)
        if np.isnan(value):
            value = float(re.search(r"\((\S+) if", leaf)[1])
        assert learner.intercept[0] + value == pytest.approx(margin, abs=0.01)


def test_a_lightgbm_tree_shows_where_zeros_go():
    lightgbm = pytest.importorskip("lightgbm")
    X, target = table(400)
    params = {"zero_as_missing": True, "num_leaves": 8, "verbose": -1, "num_threads": 1}
    booster = lightgbm.train(params, lightgbm.Dataset(X, target), 2)
    ax = plot.tree(
        gb.Learner.load(booster.model_to_string().encode()), -1, max_depth=None, ax=axes()
    )
    leaves = leaves_for(
        ax, pd.DataFrame(X, columns=[f"f{at}" for at in range(6)]).rename(columns=str)
    )
    np.testing.assert_allclose(np.float64(leaves), booster.predict(X, start_iteration=1), atol=1e-3)


def test_a_box_sums_up_what_is_beyond_the_depth_limit():
    learner = train(FRAME, y, 1, {"max_depth": 4})
    ax = plot.tree(learner, max_depth=1, ax=axes())
    boxes, added = np.array(leaves_for(ax)), margins(learner, FRAME) - learner.intercept
    assert len(set(boxes)) == 2
    for box in set(boxes):
        values = np.unique(added[boxes == box])
        assert box == f"{len(values)} leaves: {values[0]:.3g} to {values[-1]:.3g}"
        assert f"{np.mean(boxes == box):.0%}" in [text.get_text() for text in ax.texts]


def test_long_lists_of_categories_are_counted():
    frame = pd.DataFrame({"code": [f"c{row % 30}" for row in range(300)]})
    learner = train(frame, np.arange(300) % 2, 1)
    question = read(plot.tree(learner, max_categories=4, ax=axes()))[0]
    assert (len(re.findall(r"c\d+", question)), "and 11 more" in question) == (4, True)


def test_a_table_models_tree_names_categories_and_dates():
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(np.arange(400) % 100 * 10, "D")
    target = 10.0 * (days >= "2021-05-15") + (FRAME.town == "Oslo")
    frame = pd.DataFrame({"town": np.where(FRAME.town == "Oslo", "Oslo", "Other"), "sold": days})
    params = dict.fromkeys(["subsample", "colsample_bytree", "colsample_bynode"], 1) | {
        "reg_lambda": 0
    }
    model = auto.fit(frame, target, task="regression", num_rounds=1, params=params)
    ax = plot.tree(model, max_depth=None, ax=axes())
    assert read(ax)[0] == "sold < 2021-05-15"
    assert any(re.match(r"town\s(is|in) \{?[A-Z]", text.get_text()) for text in ax.texts)


@pytest.mark.parametrize("is_own", [True, False])
def test_no_text_touches_another_or_leaves_the_figure(is_own):
    frame = FRAME.rename(columns={"area": "a name\nof several\nlines", "rooms": "W" * 25})
    learner = train(frame, y, 1, {"max_depth": 4, "reg_lambda": 0})
    assert trees_of(learner)[0].num_leaves > 12
    ax = plot.tree(learner, ax=None if is_own else axes())
    ax.figure.draw_without_rendering()
    extents = [(text.get_bbox_patch() or text).get_window_extent() for text in ax.texts]
    assert not any(one.overlaps(other) for one, other in itertools.combinations(extents, 2))
    assert all(ax.figure.bbox.contains(*point) for box in extents for point in box.corners())
    if is_own:
        assert min(text.get_fontsize() for text in ax.texts) > 7.4
        pyplot.close(ax.figure)


def test_a_tree_may_be_one_leaf():
    assert read(plot.tree(train(FRAME, 0 * y, 1), ax=axes())) == ("0", {})


def test_refusals():
    with pytest.raises(gb.ParameterError, match="no trees"):
        plot.tree(train(*table(50), 1, {"booster": "linear"}))
    with pytest.raises(gb.ParameterError, match="has 2 trees, and none at index 2"):
        plot.tree(train(FRAME, y, 2), 2)
    with pytest.raises(gb.ParameterError, match="max_depth"):
        plot.tree(train(FRAME, y, 1), max_depth=-1)


def test_a_wide_threshold_parts_the_values_that_the_tree_parts():
    ids = 10**9 + np.arange(100) % 10
    learner = train(pd.DataFrame({"id": ids}), ids > 10**9 + 4, 1)
    question, _ = read(plot.tree(learner, ax=axes()))
    assert 10**9 + 4 < float(question.split("<")[1]) <= 10**9 + 5


def test_a_wide_threshold_of_a_date_has_its_seconds():
    times = pd.Timestamp("2024-03-01 12:00") + pd.to_timedelta(np.arange(100) % 10, "s")
    model = train(pd.DataFrame({"at": times}), times.second > 4, 1)
    question, _ = read(plot.tree(model, ax=axes()))
    assert times[4] < pd.Timestamp(question.split("<")[1]) <= times[5]
