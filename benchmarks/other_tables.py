"""Generated data of the nine workloads' shapes, but of other kinds."""

import numpy as np
import scipy.sparse
from sklearn.datasets import make_classification
from sklearn.feature_extraction.text import TfidfTransformer


def clusters(rows, columns, classes=2):
    """Well-separated Gaussian clusters with redundant columns, in float64."""
    informative = min(40, columns // 2)
    return make_classification(
        rows,
        columns,
        n_informative=informative,
        n_redundant=informative // 2,
        n_classes=classes,
        class_sep=1.5,
        random_state=0,
    )


def amounts(rows, columns):
    """A regression with heavy-tailed noise, on uniform values, counts and flags in turn."""
    rng = np.random.default_rng(0)
    features = rng.random((rows, columns), dtype=np.float32)
    a, b, c, d, e = features[:, :15:3].T
    signal = 10 * np.sin(np.pi * a * b) + 20 * (c - 0.5) ** 2 + 10 * d + 5 * e
    features[:, 1::3] = np.floor(-8 * np.log1p(-features[:, 1::3]))
    features[:, 2::3] = features[:, 2::3] < 0.3
    signal += features[:, 1] * features[:, 2] / 4 + 2 * features[:, 5]
    return features, signal + rng.standard_t(3, rows)


def documents(rows, words):
    """TF-IDF of texts whose words follow Zipf's law; some words lean to one class."""
    rng = np.random.default_rng(0)
    label, lengths = rng.integers(2, size=rows), rng.integers(200, 1200, rows)
    leaning = rng.normal(0, 0.5, words) * (rng.random(words) < 0.05)
    chances = [np.exp(sign * leaning) / np.arange(3, words + 3) ** 1.1 for sign in (-1, 1)]
    drawn = [rng.choice(words, lengths.sum(), p=own / own.sum()) for own in chances]
    row_of_word = np.repeat(np.arange(rows), lengths)
    cells = (row_of_word, rng.permutation(words)[np.where(label[row_of_word], *drawn)])
    counts = scipy.sparse.csr_matrix((np.ones(len(row_of_word), "f4"), cells), (rows, words))
    return TfidfTransformer().fit_transform(counts), label
