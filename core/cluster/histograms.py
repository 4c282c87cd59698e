"""Adding up all workers' integer histograms.

Workers pair off log2(size) times, each time halving the bins that they answer for, and then hand
the sums back the same way. So each sends about twice a histogram, however many they are. Most
sums fit in 32 bits, and travel so.
"""

from typing import NamedTuple

import numpy as np

from graftboost.core.arrays import Array, read_only
from graftboost.core.compute.jit import kernel
from graftboost.core.contracts.communicator import Communicator

# Below this many values, a further message costs more than the bytes that halving saves.
_LEAST_FOR_HALVING = 1 << 14
_CHUNK = 512


class _Parcel(NamedTuple):
    """Each chunk of values is one of `words` if they fit in 32 bits, else two."""

    words: Array  # int32
    is_wide: Array  # (chunks,) bool


def add_up(communicator: Communicator, table: Array, lines: Array) -> None:
    """Replace some lines of an int64 (lines, values) table with their sums over all workers."""
    rank, paired = communicator.rank, 1 << (communicator.size.bit_length() - 1)

    def send(peer: int, start: int, stop: int) -> None:
        words = np.empty(2 * len(lines) * (stop - start), np.int32)
        is_wide = np.empty(len(lines) * -(-(stop - start) // _CHUNK), np.bool_)
        used = _pack(table, lines, start, stop, words, is_wide)
        communicator.send(peer, _Parcel(words[:used], is_wide))

    def receive(peer: int, start: int, stop: int, adds: bool) -> None:
        words, is_wide = map(read_only, communicator.receive(peer))
        _unpack(words, is_wide, lines, start, stop, adds, table)

    def reduce(bit: int, start: int, stop: int) -> None:
        if bit == 0:
            return
        peer, own = rank ^ bit, (start, stop)
        theirs = own
        if bit > 1 and len(lines) * (stop - start) >= _LEAST_FOR_HALVING:
            lower, upper = (start, (start + stop) // 2), ((start + stop) // 2, stop)
            own, theirs = (upper, lower) if rank & bit else (lower, upper)
        send(peer, *theirs)
        receive(peer, *own, adds=True)
        reduce(bit // 2, *own)
        if own != theirs:
            send(peer, *own)
            receive(peer, *theirs, adds=False)

    everything, deputy = (0, table.shape[1]), rank ^ paired
    if rank >= paired:  # Beyond a power of two, a worker leaves its part to another.
        send(deputy, *everything)
        receive(deputy, *everything, adds=False)
        return
    if deputy < communicator.size:
        receive(deputy, *everything, adds=True)
    reduce(paired // 2, *everything)
    if deputy < communicator.size:
        send(deputy, *everything)


@kernel
def _pack(table: Array, lines: Array, start: int, stop: int, words: Array, is_wide: Array) -> int:
    """Write the columns `start:stop` of those lines as a parcel. Return the words used."""
    used = chunk = 0
    for line in lines:
        for first in range(start, stop, _CHUNK):
            values, low = table[line, first : min(stop, first + _CHUNK)], words[used:]
            beyond = 0
            for place in range(len(values)):
                low[place] = values[place]
                beyond |= (values[place] + 2**31) >> 32
            used += len(values)
            is_wide[chunk] = beyond != 0
            if beyond:
                high = words[used:]
                for place in range(len(values)):
                    high[place] = (values[place] - low[place]) >> 32
                used += len(values)
            chunk += 1
    return used


@kernel
def _unpack(
    words: Array, is_wide: Array, lines: Array, start: int, stop: int, adds: bool, table: Array
) -> None:
    """Add a parcel to the columns `start:stop` of those lines, or overwrite them with it."""
    used = chunk = 0
    for line in lines:
        for first in range(start, stop, _CHUNK):
            values, low = table[line, first : min(stop, first + _CHUNK)], words[used:]
            for place in range(len(values)):
                values[place] = (values[place] if adds else 0) + low[place]
            used += len(values)
            if is_wide[chunk]:
                high = words[used:]
                for place in range(len(values)):
                    values[place] += np.int64(high[place]) << 32
                used += len(values)
            chunk += 1
