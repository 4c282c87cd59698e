"""Draw docs/images: plots of a model of scikit-learn's diabetes data, and the training times."""

import io
from pathlib import Path

from matplotlib.figure import Figure
from PIL import Image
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


def draw_training_times() -> None:
    """Chart the first table of benchmarks.md, as far as it has all three peers."""
    table = (FOLDER / "benchmarks.md").read_text().split("\n| Workload")[1].split("\n\n")[0]
    rows = [[cell.strip(" *") for cell in line.split("|")[1:-1]] for line in table.splitlines()[2:]]
    ratios = {row[0]: float(row[-1]) for row in rows if all(row)}
    figure = Figure(figsize=(7, 3.2), layout="constrained")
    ax = figure.subplots()
    ax.bar_label(
        ax.barh(list(ratios), list(ratios.values()), color="#3b6ea8"), fmt="%.1f", padding=3
    )
    ax.axvline(1, color="black", linewidth=1)
    ax.invert_yaxis()
    ax.spines[["top", "right"]].set_visible(False)
    ax.set_xlabel("Times as fast as the fastest of XGBoost, LightGBM and quantised LightGBM")
    save(figure, "training.png")


def save(figure: Figure, name: str) -> None:
    figure.savefig(drawn := io.BytesIO(), dpi=120)
    # A palette keeps the file small.
    picture = Image.open(drawn).convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE)
    picture.save(FOLDER / "images" / name, optimize=True)


if __name__ == "__main__":
    draw_plots()
    draw_training_times()
