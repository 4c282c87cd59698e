"""Reading back what a plot has drawn."""

import io
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

AWKWARD_NAMES = ["$x^$ or $5", "back\\slash\\$", "_hidden", 'say "it\'s" <&>', "two\nlines"]


def axes():
    """Return Axes that pyplot knows nothing of, so that none need closing."""
    return Figure(figsize=(12, 8)).subplots()


def texts(artists):
    return [artist.get_text() for artist in artists]


def rendered_lines(ax):
    """Return each line of text as a reader of the finished picture sees it."""
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(svg := io.BytesIO(), format="svg")
    found = ElementTree.fromstring(svg.getvalue()).iter("{http://www.w3.org/2000/svg}text")
    return [element.text for element in found]


def homes(rows=400):
    """Return a frame with numbers, categories and gaps, and a target that depends on them all."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "area": rng.lognormal(4, 0.4, rows).astype(np.float32),
            "rooms": rng.integers(1, 6, rows).astype(np.float32),
            "town": rng.choice(["Bergen", "Oslo", "Turku", "Ystad"], rows, p=[0.1, 0.4, 0.3, 0.2]),
        }
    )
    y = frame.area / 30 + frame.rooms * (frame.town == "Oslo") - (frame.town == "Ystad")
    frame.loc[rng.random(rows) < 0.1, "rooms"] = np.nan
    frame.loc[rng.random(rows) < 0.05, "town"] = None
    return frame, y.to_numpy() + rng.normal(size=rows) / 3
