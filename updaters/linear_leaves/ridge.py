"""Solving a ridge regression in each leaf, from gradients g and hessians h.

A leaf's model is `level + slopes . (x - centre)`, where the centre is the mean of x weighted by h.
About that centre the second-order loss falls into two independent parts. The level is a plain
leaf's weight, and with d = x - centre the slopes solve

    (sum of h d d' + linear_lambda I) slopes = -(sum of g d).

The centre is found in a pass of its own, so an offset in a feature costs no accuracy. Sums are
taken over *pieces* of a fixed number of a leaf's rows and added in order, whatever the threads.
"""

from typing import NamedTuple

import numpy as np

from graftboost.core.base.arrays import Array
from graftboost.core.compute.jit import inlined, kernel, subroutine, unsigned
from graftboost.core.compute.pool import map_ranges
from graftboost.updaters.checks import gradients_not_finite
from graftboost.updaters.linear_leaves.rows import LeafRows
from graftboost.updaters.scoring import leaf_weight

_PIECE_ROWS = 4096
_PIECES_PER_CALL = 256
_CELLS_PER_THREAD = 100_000
# A feature whose spread is below this share of its centre is constant. The spread is then rounding
# error, since distinct float32 values lie further apart.
_LEAST_SPREAD = 1e-11
# A feature is a combination of the others if they leave less than this share of its variance.
_LEAST_PIVOT = 1e-9

# The layout of a piece's sums for one output: four totals, then from _VECTOR on a (terms,) vector
# and a (terms, terms) matrix.
_INCOMPLETE_ROWS, _ROWS, _GRADIENT, _HESSIAN, _VECTOR = range(5)


class Penalties(NamedTuple):
    linear_lambda: float
    reg_lambda: float
    reg_alpha: float
    max_leaf_weight: float


class Fits(NamedTuple):
    """The models, before the learning rate. One that could not be fitted has slopes of zero."""

    levels: Array  # (nodes, outputs)
    slopes: Array  # (terms, outputs)
    centres: Array  # (terms, outputs)
    has_missing: Array  # (nodes,) whether rows were left out for lacking a finite value


class _Pieces(NamedTuple):
    starts: Array  # (nodes + 1,) each leaf's first piece
    leaves: Array  # (pieces,)
    sum_starts: Array  # (pieces + 1,) into `sums`
    sums: Array  # (outputs, sums of all pieces)


def fit_ridges(rows: LeafRows, penalties: Penalties, threads: int) -> Fits:
    """Fit all leaves in two passes over their rows: one for the centres, one for the systems."""
    nodes, terms = len(rows.counts), np.diff(rows.term_starts)
    piece_counts = -(-rows.counts // _PIECE_ROWS)
    leaves = np.repeat(np.arange(nodes), piece_counts)
    sum_starts = np.append(0, np.cumsum((_VECTOR + terms * (terms + 1))[leaves]))
    sums = np.zeros((rows.outputs, sum_starts[-1]))
    pieces = _Pieces(np.append(0, np.cumsum(piece_counts)), leaves, sum_starts, sums)
    slopes, centres = np.zeros((2, len(rows.features), rows.outputs))
    fits = Fits(np.zeros((nodes, rows.outputs)), slopes, centres, np.zeros(nodes, np.bool_))

    def sum_up(centred: bool) -> None:
        def run(start: int, stop: int) -> None:
            # Summing apart from `sums` keeps threads off each other's cache lines.
            longest = int(terms.max())
            scratch = np.empty(_VECTOR + longest * (longest + 3))
            _sum_pieces(rows, pieces, fits, start, stop, centred, scratch)

        smallest = _CELLS_PER_THREAD * len(leaves) // len(rows.cells)
        map_ranges(threads, run, len(leaves), smallest, _PIECES_PER_CALL)

    sum_up(centred=False)
    if not _find_centres(rows, pieces, fits):
        raise gradients_not_finite()
    sum_up(centred=True)
    map_ranges(threads, lambda *part: _solve(rows, pieces, penalties, fits, *part), nodes, 1000)
    return fits


@kernel
def _sum_pieces(
    rows: LeafRows,
    pieces: _Pieces,
    fits: Fits,
    start: int,
    stop: int,
    centred: bool,
    scratch: Array,
) -> None:
    """Write some pieces' sums. The vector is of h x, or if `centred` of g d, with the matrix."""
    for piece in range(start, stop):
        leaf = pieces.leaves[piece]
        first_term = rows.term_starts[leaf]
        terms = rows.term_starts[leaf + 1] - first_term
        width, first_row = terms + 2 * rows.outputs, (piece - pieces.starts[leaf]) * _PIECE_ROWS
        count = min(_PIECE_ROWS, rows.counts[leaf] - first_row)
        cells = rows.cells[rows.cell_starts[leaf] + first_row * width :][: count * width]
        sums, centre, distance = scratch[2 * terms :], scratch[:terms], scratch[terms : 2 * terms]
        for output in range(rows.outputs):
            target = pieces.sums[output][pieces.sum_starts[piece] : pieces.sum_starts[piece + 1]]
            sums[: len(target)].fill(0)
            for term in range(terms):
                centre[term] = fits.centres[first_term + term, output]
            _sum_records(cells, width, output, centred, centre, distance, sums)
            for place in range(len(target)):
                target[place] = sums[place]


@subroutine
def _sum_records(
    cells: Array,
    width: int,
    output: int,
    centred: bool,
    centre: Array,
    distance: Array,
    sums: Array,
) -> None:
    terms = len(centre)
    vector, matrix = sums[_VECTOR:], sums[_VECTOR + terms :]
    for start in range(0, len(cells), width):
        is_complete = True
        for term in range(terms):
            distance[term] = cells[unsigned(start + term)] - centre[term]
            is_complete &= abs(distance[term]) < np.inf
        if not is_complete:
            sums[_INCOMPLETE_ROWS] += 1
            continue
        pair = start + terms + 2 * output
        gradient, hessian = cells[unsigned(pair)], cells[unsigned(pair + 1)]
        sums[_ROWS] += hessian > 0
        sums[_GRADIENT] += gradient
        sums[_HESSIAN] += hessian
        for term in range(terms):
            vector[term] += (gradient if centred else hessian) * distance[term]
        if centred:
            for term in range(terms):
                weighted = hessian * distance[term]
                for other in range(term + 1):
                    matrix[unsigned(term * terms + other)] += weighted * distance[other]


@inlined
def _add_up(pieces: _Pieces, leaf: int, output: int) -> slice:
    """Add a leaf's other pieces to its first, and return where that is in the output's sums."""
    first, of_output = pieces.starts[leaf], pieces.sums[output]
    where = slice(pieces.sum_starts[first], pieces.sum_starts[first + 1])
    total = of_output[where]
    for piece in range(first + 1, pieces.starts[leaf + 1]):
        for place in range(len(total)):
            total[place] += of_output[pieces.sum_starts[piece] + place]
    return where


@kernel
def _find_centres(rows: LeafRows, pieces: _Pieces, fits: Fits) -> bool:
    """Return False if a gradient or hessian is not finite."""
    for leaf in range(len(rows.counts)):
        first_term = rows.term_starts[leaf]
        for output in range(rows.outputs if rows.counts[leaf] else 0):
            sums = pieces.sums[output][_add_up(pieces, leaf, output)]
            if not np.isfinite(sums[_GRADIENT] + sums[_HESSIAN]):
                return False
            fits.has_missing[leaf] = sums[_INCOMPLETE_ROWS] > 0
            if sums[_HESSIAN] > 0:
                for term in range(rows.term_starts[leaf + 1] - first_term):
                    fits.centres[first_term + term, output] = sums[_VECTOR + term] / sums[_HESSIAN]
    return True


@kernel
def _solve(
    rows: LeafRows, pieces: _Pieces, penalties: Penalties, fits: Fits, start: int, stop: int
) -> None:
    """Write the levels and slopes of some nodes, from the centred sums."""
    linear_lambda, reg_lambda, reg_alpha, largest = penalties
    for leaf in range(start, stop):
        first_term = rows.term_starts[leaf]
        terms = rows.term_starts[leaf + 1] - first_term
        for output in range(rows.outputs if rows.counts[leaf] else 0):
            sums = pieces.sums[output][_add_up(pieces, leaf, output)]
            vector, matrix = sums[_VECTOR : _VECTOR + terms], sums[_VECTOR + terms :]
            varying = 0
            for term in range(terms):
                noise = (
                    sums[_HESSIAN] * (_LEAST_SPREAD * fits.centres[first_term + term, output]) ** 2
                )
                if abs(matrix[term * terms + term]) <= noise:
                    _hold_at_zero(matrix, vector, term)
                else:
                    matrix[term * terms + term] += linear_lambda
                    varying += 1
            if sums[_ROWS] > varying and sums[_HESSIAN] > 0 and _cholesky_solve(matrix, vector):
                fits.levels[leaf, output] = leaf_weight(
                    sums[_GRADIENT], sums[_HESSIAN], reg_lambda, reg_alpha, -largest, largest
                )
                for term in range(terms):
                    fits.slopes[first_term + term, output] = 0 - vector[term]


@inlined
def _hold_at_zero(matrix: Array, vector: Array, term: int) -> None:
    """Take a feature that is constant in the leaf out of the system."""
    terms = len(vector)
    for other in range(terms):
        matrix[term * terms + other] = matrix[other * terms + term] = other == term
    vector[term] = 0


@subroutine
def _cholesky_solve(matrix: Array, vector: Array) -> bool:
    """Solve in place, from the lower half of a flat matrix; False unless it is clearly definite."""
    size = len(vector)
    for row in range(size):
        own = matrix[row * size :]
        for column in range(row + 1):
            other, rest = matrix[column * size :], own[column]
            for earlier in range(column):
                rest -= own[earlier] * other[earlier]
            if column < row:
                own[column] = rest / other[column]
                vector[row] -= own[column] * vector[column]
            elif rest > _LEAST_PIVOT * abs(own[row]):
                own[row] = np.sqrt(rest)
            else:
                return False
        vector[row] /= own[row]
    for row in range(size - 1, -1, -1):
        for later in range(row + 1, size):
            vector[row] -= matrix[later * size + row] * vector[later]
        vector[row] /= matrix[row * size + row]
    return True
