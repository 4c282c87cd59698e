"""The folds of cross-validation. A seed gives the same folds as in XGBoost."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from graftboost.core.base.arrays import Array
from graftboost.core.base.errors import DataError, DataTypeError, ParameterError
from graftboost.xgboost.booster import Booster, CustomMetric
from graftboost.xgboost.matrix import DMatrix
from graftboost.xgboost.objective import CustomObjective


class CVPack:
    """One fold: `dtrain`, `dtest`, and the Booster `bst`, whose attributes it offers too."""

    def __init__(self, dtrain: DMatrix, dtest: DMatrix, param: Any) -> None:
        self.dtrain, self.dtest = dtrain, dtest
        self.watchlist = [(dtrain, "train"), (dtest, "test")]
        self.bst = Booster(param, [dtrain, dtest])

    def __getattr__(self, name: str) -> Any:
        if name == "bst":  # Unpickling asks before there is one.
            raise AttributeError(name)
        return getattr(self.bst, name)

    def update(self, iteration: int, fobj: CustomObjective | None) -> None:
        self.bst.update(self.dtrain, iteration, fobj)

    def eval(self, iteration: int, feval: CustomMetric | None, output_margin: bool) -> str:
        return self.bst.eval_set(self.watchlist, iteration, feval, output_margin)


class Folds:
    """What callbacks get as the model under `cv`."""

    def __init__(self, cvfolds: list[CVPack]) -> None:
        self.cvfolds = cvfolds

    def update(self, iteration: int, obj: CustomObjective | None) -> None:
        for fold in self.cvfolds:
            fold.update(iteration, obj)

    def eval(self, iteration: int, feval: CustomMetric | None, output_margin: bool) -> list[str]:
        return [fold.eval(iteration, feval, output_margin) for fold in self.cvfolds]

    def scores(self, feval: CustomMetric | None, output_margin: bool) -> list[tuple[Any, ...]]:
        """Return each score's mean and standard deviation over the folds."""
        by_fold = [fold.bst.scores(fold.watchlist, feval, output_margin) for fold in self.cvfolds]
        values = np.array([[value for *_, value in scores] for scores in by_fold]).T
        return [
            (name, metric, (float(row.mean()), float(row.std())))
            for (name, metric, _), row in zip(by_fold[0], values, strict=True)
        ]

    def set_attr(self, **kwargs: Any) -> None:
        for fold in self.cvfolds:
            fold.bst.set_attr(**kwargs)

    def set_param(self, params: Any, value: Any = None) -> None:
        for fold in self.cvfolds:
            fold.bst.set_param(params, value)

    def attr(self, key: str) -> str | None:
        return self.cvfolds[0].bst.attr(key)

    def num_boosted_rounds(self) -> int:
        return self.cvfolds[0].bst.num_boosted_rounds()

    @property
    def best_iteration(self) -> int:
        return self.cvfolds[0].bst.best_iteration

    @property
    def best_score(self) -> float:
        return self.cvfolds[0].bst.best_score


def split(
    data: DMatrix, nfold: int, seed: int, stratified: bool, folds: Any, shuffle: bool
) -> list[tuple[DMatrix, DMatrix]]:
    """Return each fold's training and test rows. Queries are kept whole."""
    sizes, random = data.get_group().astype(np.int64), np.random.RandomState(seed)
    if folds is not None:
        indices = _given_folds(folds, data.get_label())
    else:
        count = data.num_row() if stratified or not len(sizes) else len(sizes)
        if not 2 <= nfold <= count:
            raise ParameterError(f"nfold must be from 2 to {count}; got {nfold!r}.")
        if stratified:
            places = _stratified_places(data.get_label(), nfold, random)
            indices = [
                (np.flatnonzero(places != at), np.flatnonzero(places == at)) for at in range(nfold)
            ]
        else:
            parts = np.array_split(
                random.permutation(count) if shuffle else np.arange(count), nfold
            )
            if len(sizes):
                starts = np.cumsum(sizes) - sizes
                parts = [_rows_of(starts[part], sizes[part]) for part in parts]
            indices = [
                (np.concatenate(parts[:at] + parts[at + 1 :]), parts[at]) for at in range(nfold)
            ]
    queries = np.repeat(np.arange(len(sizes)), sizes)
    return [(_part(data, train, queries), _part(data, test, queries)) for train, test in indices]


def _given_folds(folds: Any, label: Array) -> Sequence[tuple[Any, Any]]:
    if hasattr(folds, "split"):
        return list(folds.split(X=np.arange(len(label)), y=label))
    try:
        return [(train, test) for train, test in folds]
    except (TypeError, ValueError):
        raise DataTypeError("folds must be a splitter, or pairs of lists of rows.") from None


def _stratified_places(label: Array, nfold: int, random: np.random.RandomState) -> Array:
    """Return each row's fold. Each class's rows go round-robin, classes in order of appearance."""
    if label.ndim != 1 or not label.size or (label % 1).any():
        raise DataError("Stratified folds need one whole class label for each row.")
    places, dealt = np.empty(len(label), np.intp), 0
    for first in np.sort(np.unique(label, return_index=True)[1]):
        rows = np.flatnonzero(label == label[first])
        places[rows] = random.permutation(np.sort((dealt + np.arange(len(rows))) % nfold))
        dealt += len(rows)
    return places


def _rows_of(starts: Array, sizes: Array) -> Array:
    return np.asarray(np.arange(sizes.sum()) + np.repeat(starts - np.cumsum(sizes) + sizes, sizes))


def _part(data: DMatrix, rows: Any, queries: Array) -> DMatrix:
    part = data.slice(rows, allow_groups=True)
    if len(queries):
        part.set_info(qid=queries[np.asarray(rows)])
        if len(weights := data.get_weight()) == queries[-1] + 1:
            part.set_weight(
                weights[queries[np.asarray(rows)][part.get_uint_info("group_ptr")[:-1]]]
            )
    return part
