"""Draw docs/images/plots.png, from the diabetes data that comes with scikit-learn."""

import io
from pathlib import Path

from matplotlib.figure import Figure
from PIL import Image
from sklearn.datasets import load_diabetes

import graftboost as gb
from graftboost import plot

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


def main() -> None:
    X, y = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
    X = X.rename(columns=NAMES)
    learner = gb.Learner.create(max_depth=3, eta=0.03, subsample=0.5).fit(gb.Dataset(X, y), 150)

    figure = Figure(figsize=(11, 3.8), layout="constrained")
    left, right = figure.subplots(1, 2, width_ratios=[5, 4])
    plot.shap_summary(learner, X, max_features=7, ax=left)
    plot.partial_dependence(learner, X, "body mass index", ax=right)
    figure.savefig(drawn := io.BytesIO(), dpi=120)
    # A palette keeps the file small.
    picture = Image.open(drawn).convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE)
    picture.save(Path(__file__).parent / "images" / "plots.png", optimize=True)


if __name__ == "__main__":
    main()
