"""Counter-based random numbers: each draw hashes a key (`core/base/keys.py`) and an index."""

from graftboost.core.base.arrays import Array
from graftboost.core.compute.jit import bookkeeping, inlined, kernel, signed, unsigned


@inlined
def child_key(key: int, index: int) -> int:
    """Hash a `key` and an `index` to a new key, with the constants of SplitMix64."""
    state = unsigned(key) + unsigned(index + 1) * unsigned(0x9E3779B97F4A7C15)
    state = (state ^ (state >> unsigned(30))) * unsigned(0xBF58476D1CE4E5B9)
    state = (state ^ (state >> unsigned(27))) * unsigned(0x94D049BB133111EB)
    return int(signed((state ^ (state >> unsigned(31))) >> unsigned(1)))


@inlined
def uniform(key: int, index: int) -> float:
    """Return the uniform draw in [0, 1) for that `key` and `index`."""
    return (child_key(key, index) >> 10) * 2.0**-53


@bookkeeping
def keep_share(kept: Array, share: float, key: int) -> None:
    """Subsample a boolean mask in place, keeping the fraction `share` of its set items.

    At least one is kept. This is selection sampling (Knuth's Algorithm S).
    """
    remaining = 0
    for index in range(len(kept)):
        remaining += kept[index]
    wanted = max(1, int(remaining * share + 1e-6))
    for index in range(len(kept)):
        if kept[index]:
            kept[index] = uniform(key, index) * remaining < wanted
            wanted -= kept[index]
            remaining -= 1


@kernel
def fill_uniform(draws: Array, key: int) -> None:
    """Set each `draws[index]` to the draw of that index."""
    for index in range(len(draws)):
        draws[index] = uniform(key, index)
