"""A checksum of an array that runs at memory speed, unlike those of zlib and hashlib."""

import numpy as np

from graftboost.core.base.arrays import Array, read_only
from graftboost.core.compute.draws import child_key
from graftboost.core.compute.jit import kernel, unsigned
from graftboost.core.compute.pool import map_tasks

_BLOCK_BYTES = 1 << 21
# Multipliers: odd, so that changing one word always changes the sum; random, so that a swap does.
_FACTORS = read_only(np.random.default_rng(0).integers(2**32, size=1024, dtype=np.uint32) | 1)


def checksum(array: Array, threads: int) -> bytes:
    """Return bytes that depend on every cell and its position, and not on `threads`."""
    rows = array.T if array.flags.f_contiguous else array
    step = max(1, _BLOCK_BYTES * len(rows) // max(1, rows.nbytes))

    def of_block(index: int) -> bytes:
        block = rows[index * step : (index + 1) * step]
        # A long double has padding, whose bytes mean nothing.
        block = np.require(block, np.float64 if block.itemsize > 8 else None, "C")
        content = block.reshape(-1).view(np.uint8)
        whole = len(content) // 4 * 4
        words = read_only(np.require(content[:whole].view(np.uint32), requirements="A"))
        return _hash_words(words, _FACTORS).to_bytes(8) + bytes(content[whole:])

    return b"".join(map_tasks(threads, of_block, -(-len(rows) // step)))


@kernel
def _hash_words(words: Array, factors: Array) -> int:
    key = 0
    for start in range(0, len(words), len(factors)):
        run, total = words[start : start + len(factors)], unsigned(0)
        for index in range(len(run)):
            total += unsigned(run[index]) * unsigned(factors[index])
        key = child_key(total, key)
    return key
