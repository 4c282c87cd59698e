"""Interventional Shapley values by their definition."""

import itertools
import math

import numpy as np


def brute_force(predict, rows, background, players=None):
    """Return (rows, [outputs,] features + 1) for two frames, from every set of known players."""
    players = np.arange(rows.shape[1]) if players is None else np.asarray(players)
    distinct = sorted(set(players))
    own = rows.iloc[np.repeat(np.arange(len(rows)), len(background))].reset_index(drop=True)
    others = background.iloc[np.tile(np.arange(len(background)), len(rows))].reset_index(drop=True)
    worth = {}
    for size in range(len(distinct) + 1):
        for known in itertools.combinations(distinct, size):
            mixed = others.copy()
            for name in rows.columns[np.isin(players, known)]:
                mixed[name] = own[name]
            margins = np.asarray(predict(mixed), np.float64)
            margins = margins.reshape(len(rows), len(background), *margins.shape[1:])
            worth[frozenset(known)] = margins.mean(axis=1)
    values = np.zeros((*worth[frozenset()].shape, rows.shape[1] + 1))
    values[..., -1] = worth[frozenset()]
    for known, player in itertools.product(worth, distinct):
        if player not in known:
            weight = 1 / (len(distinct) * math.comb(len(distinct) - 1, len(known)))
            values[..., player] += weight * (worth[known | {player}] - worth[known])
    return values
