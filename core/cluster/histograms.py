"""Sums integer histograms over workers, with a reduce-scatter by recursive halving.

Workers pair off log2(size) times, each time halving the range of bins that they are responsible
for. So each sends less than one histogram in all, however many workers there are. Most sums fit in
32 bits, and are sent as int32.
"""

import weakref
from typing import NamedTuple

import numpy as np

from graftboost.core.base.arrays import Array, read_only
from graftboost.core.cluster.communicator import Communicator
from graftboost.core.compute.jit import kernel

_CHUNK = 512


class _Message(NamedTuple):
    """Packed int64 values: each chunk's low words and then, if it is wide, its high words."""

    words: Array  # int32
    is_wide: Array  # (chunks,) bool


class ReduceScatter:
    """Sums histograms so that each worker ends with the totals of some of their parts.

    Part `i` of a histogram is its values `cuts[i]:cuts[i + 1]`. `own` is this worker's parts.
    """

    def __init__(self, communicator: Communicator, cuts: Array) -> None:
        self._communicator, rank = communicator, communicator.rank
        self._spare: list[Array] = []
        # For each step: the peer, the range of values to send, and the range to receive
        self._steps: list[tuple[int, range, range]] = []
        paired = 1 << (communicator.size.bit_length() - 1)
        first, stop, everything = 0, len(cuts) - 1, range(cuts[0], cuts[-1])
        if rank >= paired:  # Workers past the last power of two send all, and own nothing.
            self._steps.append((rank - paired, everything, range(0)))
            self.own = slice(0)
            return
        if rank + paired < communicator.size:
            self._steps.append((rank + paired, range(0), everything))
        for bit in (paired >> shift for shift in range(1, paired.bit_length())):
            middle = first + int(
                np.abs(2 * cuts[first : stop + 1] - cuts[first] - cuts[stop]).argmin()
            )
            lower, upper = range(cuts[first], cuts[middle]), range(cuts[middle], cuts[stop])
            self._steps.append((rank ^ bit, *((lower, upper) if rank & bit else (upper, lower))))
            first, stop = (middle, stop) if rank & bit else (first, middle)
        self.own = slice(first, stop)

    def add_up(self, table: Array, lines: Array) -> None:
        """Sum the rows `lines` of an int64 (histograms, values) table over workers, in place."""
        for peer, theirs, own in self._steps:
            if theirs:
                words = self._words(2 * len(lines) * len(theirs))
                is_wide = np.empty(len(lines) * -(-len(theirs) // _CHUNK), np.bool_)
                used = _pack(table, lines, theirs.start, theirs.stop, words, is_wide)
                self._communicator.send(peer, _Message(words[:used], is_wide))
            if own:
                received, is_wide = map(read_only, self._communicator.receive(peer))
                _add_message(received, is_wide, lines, own.start, own.stop, table)

    def _words(self, count: int) -> Array:
        """Return a send buffer from a pool, since page faults cost more than filling it does."""
        store = self._spare.pop() if self._spare else np.empty(0, np.int32)
        store = store if len(store) >= count else np.empty(count, np.int32)
        words = np.frombuffer(memoryview(store), np.int32)
        weakref.finalize(words, self._spare.append, store)
        return words


@kernel
def _pack(table: Array, lines: Array, start: int, stop: int, words: Array, is_wide: Array) -> int:
    """Write the columns `start:stop` of those rows as a message. Return the words used."""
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
def _add_message(
    words: Array, is_wide: Array, lines: Array, start: int, stop: int, table: Array
) -> None:
    """Add a message to the columns `start:stop` of those rows."""
    used = chunk = 0
    for line in lines:
        for first in range(start, stop, _CHUNK):
            values, low = table[line, first : min(stop, first + _CHUNK)], words[used:]
            for place in range(len(values)):
                values[place] += low[place]
            used += len(values)
            if is_wide[chunk]:
                high = words[used:]
                for place in range(len(values)):
                    values[place] += np.int64(high[place]) << 32
                used += len(values)
            chunk += 1
