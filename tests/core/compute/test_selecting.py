import numpy as np
import pytest

from graftboost.core.compute.jit import kernel
from graftboost.core.compute.selecting import AS_GIVEN, KEY_PADDING, REVERSED, sort_lowest

ARRANGEMENTS = {
    "shuffled": lambda keys: np.random.default_rng(0).permutation(keys),
    "rising": lambda keys: keys,
    "falling": lambda keys: keys[::-1].copy(),
    "lowest in one group": lambda keys: keys[np.argsort(np.argsort(np.arange(len(keys)) % 256))],
    "lowest in the sample": lambda keys: keys[np.argsort(np.argsort(np.arange(len(keys)) % 8))],
}


@kernel
def lowest(keys, flip, wanted, spare, result):
    sort_lowest(keys, flip, wanted, spare, result)


@pytest.mark.parametrize("arrangement", ARRANGEMENTS)
@pytest.mark.parametrize("size", [0, 1, 63, 64, 65, 80, 255, 256, 257, 1000, 9001])
def test_the_lowest_keys_are_those_of_a_full_sort(size, arrangement):
    keys = ARRANGEMENTS[arrangement](
        np.sort(np.random.default_rng(1).integers(-(2**62), 2**62, size))
    )
    given = keys.copy()
    for wanted in {min(size, count) for count in (1, 2, 7, 48, 64, 500, size)}:
        for flip in (AS_GIVEN, REVERSED):
            room = np.full((2, size + KEY_PADDING + 1), 7)
            lowest(keys, flip, wanted, room[0, :-1], room[1, :-1])
            np.testing.assert_array_equal(room[1, :wanted], np.sort(given ^ flip)[:wanted])
            assert (room[:, -1] == 7).all()
    np.testing.assert_array_equal(keys, given)
