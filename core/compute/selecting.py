"""Partial sort: the lowest few of many keys, in order, without sorting the rest."""

from graftboost.core.base.arrays import Array
from graftboost.core.compute.jit import inlined, subroutine, unsigned
from graftboost.core.compute.ordering import sort_keys

# Keys are sorted in multiples of this, so that the vectorised loop leaves no remainder.
KEY_PADDING = 16
AS_GIVEN, REVERSED = 0, -1

_HIGHEST_KEY = 2**63 - 1
# More groups make the filter in `_sift` tighter, but its bound slower to find.
_GROUPS_PER_WANTED_KEY, _MOST_KEYS_PER_GROUP = 4, 32
_TRIED_BOUNDS = 32


@subroutine
def sort_lowest(keys: Array, flip: int, wanted: int, spare: Array, result: Array) -> None:
    """Write the `wanted` lowest of `keys ^ flip`, sorted, to the start of `result`.

    `keys` are distinct int64, and `flip` is AS_GIVEN or REVERSED. `spare`, which is scratch, and
    `result` are KEY_PADDING longer than the keys.
    """
    if len(keys) >= max(wanted + KEY_PADDING, 2 * _TRIED_BOUNDS):
        passed = _sift(keys, flip, wanted, spare, result)
    else:
        passed = len(keys)
        for place in range(passed):
            spare[place] = keys[place] ^ flip
    for place in range(KEY_PADDING):
        spare[passed + place] = _HIGHEST_KEY - place
    padded = (passed + KEY_PADDING - 1) // KEY_PADDING * KEY_PADDING
    sort_keys(spare[:padded], result[:padded])


@inlined
def _sift(keys: Array, flip: int, wanted: int, target: Array, spare: Array) -> int:
    """Copy the wanted keys and a few more, flipped, to `target`. Return how many.

    Key `i` belongs to group `i % groups`. If the minima of `wanted` groups are at most some bound,
    then so are all the wanted keys. Only groups whose minimum is within that bound are read again.
    """
    size = len(keys)
    groups = min(size, max(_GROUPS_PER_WANTED_KEY * wanted, size // _MOST_KEYS_PER_GROUP))
    groups = max(groups, _TRIED_BOUNDS)
    for group in range(groups):
        spare[group] = keys[group]
    for start in range(groups, size, groups):
        dealt = keys[start : start + groups]
        for group in range(len(dealt)):  # Flipping back avoids masked stores, slow on AMD.
            spare[group] = min(spare[group] ^ flip, dealt[group] ^ flip) ^ flip
    bound, chosen, passed = _bound_of(spare[:groups], flip, wanted, target), 0, 0
    for group in range(groups):
        is_within = spare[group] ^ flip <= bound
        spare[unsigned(chosen)] = group
        chosen += is_within
    for start in range(0, size, groups):
        dealt = keys[start:]
        while chosen > 0 and spare[chosen - 1] >= len(dealt):
            chosen -= 1
        for place in range(chosen):
            key = dealt[unsigned(spare[place])] ^ flip
            target[unsigned(passed)] = key
            passed += key <= bound
    return passed


@inlined
def _bound_of(keys: Array, flip: int, wanted: int, spare: Array) -> int:
    """Return a low bound with at least `wanted` flipped keys at or below it, from a sample."""
    sample, bounds = spare[:_TRIED_BOUNDS], spare[_TRIED_BOUNDS : 2 * _TRIED_BOUNDS]
    for place in range(_TRIED_BOUNDS):
        sample[place] = keys[unsigned(place * len(keys) // _TRIED_BOUNDS)] ^ flip
    sort_keys(sample, bounds)
    bounds[_TRIED_BOUNDS - 1], first, step = _HIGHEST_KEY, 0, _TRIED_BOUNDS // 2
    while step:
        bound, within = bounds[first + step - 1], 0
        for place in range(len(keys)):
            within += keys[place] ^ flip <= bound
        first, step = first + step * (within < wanted), step // 2
    return int(bounds[first])
