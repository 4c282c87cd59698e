"""Draw docs/images: plots of a model of scikit-learn's diabetes data, and the training times."""

import io
import json
from pathlib import Path

from matplotlib.figure import Figure
from PIL import Image
from PIL.PngImagePlugin import PngInfo
from sklearn.datasets import load_diabetes

import graftboost as gb
from graftboost import plot

FOLDER = Path(__file__).parent
NAMES = {
    "bmi": "body mass index",
    "bp": "blood pressure",
    "s1": "cholesterol",
    "s2": "LDL",
    "s3": "HDL",
    "s4": "cholesterol / HDL",
    "s5": "log triglycerides",
    "s6": "blood sugar",
}


def draw_plots() -> None:
    X, y = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
    X = X.rename(columns=NAMES)
    learner = gb.Learner.create(max_depth=3, eta=0.03, subsample=0.5).fit(gb.Dataset(X, y), 150)

    figure = Figure(figsize=(11, 3.8), layout="constrained")
    left, right = figure.subplots(1, 2, width_ratios=[5, 4])
    plot.shap_summary(learner, X, max_features=7, ax=left)
    plot.partial_dependence(learner, X, "body mass index", ax=right)
    save(figure, "plots.png")


def training_leads() -> dict[str, float]:
    """Read the first table of benchmarks.md, as far as it has all three peers."""
    table = (FOLDER / "benchmarks.md").read_text("utf-8").split("\n| Workload")[1].split("\n\n")[0]
    rows = [[cell.strip(" *") for cell in line.split("|")[1:-1]] for line in table.splitlines()[2:]]
    return {row[0]: float(row[1]) for row in rows if all(row)}


def draw_training_times() -> None:
    leads = training_leads()
    figure = Figure(figsize=(7, 1.9), layout="constrained")
    ax = figure.subplots()
    bars = ax.bar([name.replace(" ", "\n") for name in leads], leads.values(), color="#3b6ea8")
    ax.bar_label(bars, fmt="%.1f", padding=2)
    ax.axhline(1, color="black", linewidth=1)
    ax.set_yticks([1], ["peer"])
    ax.margins(y=0.15)
    ax.spines[["top", "right", "left"]].set_visible(False)
    title = "Training on two threads: times as fast as the fastest of XGBoost and LightGBM"
    ax.set_title(title, fontsize=10)
    save(figure, "training.png", figures=json.dumps(leads))


def save(figure: Figure, name: str, figures: str = "") -> None:
    """Save a picture. It holds its `figures`, so that a test can tell when it is out of date."""
    (notes := PngInfo()).add_text("figures", figures)
    figure.savefig(drawn := io.BytesIO(), dpi=110)
    # A palette keeps the file small.
    picture = Image.open(drawn).convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE)
    picture.save(FOLDER / "images" / name, optimize=True, pnginfo=notes)


if __name__ == "__main__":
    draw_plots()
    draw_training_times()
