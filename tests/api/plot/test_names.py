import io
import warnings

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot

import graftboost as gb
from graftboost import auto, plot
from support import train
from support.drawings import AWKWARD_NAMES, axes, rendered_lines, texts
from support.processes import run_python

LINES = {line for name in AWKWARD_NAMES for line in name.split("\n")}
CODES = np.arange(200) % 5
FRAME = pd.DataFrame({name: 1.0 * (place == CODES) for place, name in enumerate(AWKWARD_NAMES)})
WORDS = pd.DataFrame({"$a$": np.array(AWKWARD_NAMES)[CODES]})
DATA = gb.Dataset(FRAME, CODES)


def fitted():
    return gb.Learner.create().fit(DATA, 2, evals=dict.fromkeys(AWKWARD_NAMES, DATA))


@pytest.mark.parametrize(
    "draw",
    [
        lambda: plot.learning_curves(fitted()),
        lambda: plot.importance(fitted()),
        lambda: plot.shap_summary(fitted(), FRAME),
        lambda: plot.partial_dependence(train(WORDS, CODES), WORDS, "$a$"),
    ],
)
def test_names_are_drawn_letter_for_letter(draw):
    ax = draw()
    assert set(rendered_lines(ax)) >= LINES
    pyplot.close(ax.figure)


def test_so_are_names_within_other_text():
    model = auto.fit(FRAME, WORDS["$a$"], task="classification", num_rounds=1)
    legend = plot.partial_dependence(model, FRAME, AWKWARD_NAMES[0], ax=axes())
    picture = plot.tree(train(FRAME, np.arange(200) % 5 * 10, 1, {"reg_lambda": 0}), ax=axes())
    assert all(line in "\n".join(rendered_lines(legend)) for line in LINES)
    assert (
        sum(name.split("\n")[0] in "\n".join(rendered_lines(picture)) for name in AWKWARD_NAMES)
        == 4
    )


def test_names_are_kept_from_latex():
    with matplotlib.rc_context({"text.usetex": True}):
        labels = plot.importance(fitted(), ax=axes()).get_yticklabels()
    assert [label.get_usetex() for label in labels] == [False] * 5


def test_control_characters_long_names_and_letters_from_other_fonts():
    names = ["tab\t\0", "a" * 100 + "z", "\N{SCRIPT SMALL G}", "\N{HIRAGANA LETTER NO}", "Ωж"]
    learner = train(FRAME.to_numpy(), CODES, 0, feature_names=names)
    ax = plot.importance(learner, ax=axes())
    expected = ["tab\\t\\x00", "a" * 29 + "…" + "a" * 29 + "z", *names[2:]]
    assert texts(ax.get_yticklabels()) == expected
    with warnings.catch_warnings(action="error"):  # matplotlib warns of each glyph that it lacks.
        ax.figure.savefig(io.BytesIO())


def test_without_matplotlib_the_error_names_the_extra():
    printed = run_python(
        """
        import sys
        sys.modules["matplotlib"] = None
        import graftboost.xgboost.plotting
        try:
            import graftboost.plot
        except ImportError as error:
            print(error)
        """
    )
    assert printed == "Plotting needs matplotlib, from graftboost's extra 'plot'."
