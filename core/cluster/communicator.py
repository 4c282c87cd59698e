"""Messages between the workers of one training run, and MPI-style collectives built on them."""

import abc
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import attrs

Value = TypeVar("Value")
Result = TypeVar("Result")


class Communicator(abc.ABC):
    """Worker `rank` of `size`. All workers must make the same collective calls, in one order."""

    rank: int
    size: int

    @abc.abstractmethod
    def send(self, peer: int, message: Any) -> None:
        """Send a message without waiting for the receiver. It must not be changed afterwards."""

    @abc.abstractmethod
    def receive(self, peer: int) -> Any:
        """Wait for a peer's next message. Raise, and never hang, if the run has been aborted."""

    def all_gather(self, value: Value) -> list[Value]:
        """Return every worker's value, by rank, in about log2(size) steps (Bruck's algorithm)."""
        known = [value]  # The values of this rank and the next ones, wrapping around
        while len(known) < self.size:
            self.send((self.rank - len(known)) % self.size, known[: self.size - len(known)])
            known = known + self.receive((self.rank + len(known)) % self.size)
        return [known[(rank - self.rank) % self.size] for rank in range(self.size)]

    def ask_first(self, value: Value, answer: Callable[[list[Value]], Sequence[Result]]) -> Result:
        """Gather values to rank 0, where `answer` gives a result for each rank; scatter those."""
        if self.rank > 0:
            self.send(0, value)
            result: Result = self.receive(0)
            return result
        results = answer([value, *map(self.receive, range(1, self.size))])
        for peer in range(1, self.size):
            self.send(peer, results[peer])
        return results[0]

    def from_first(self, compute: Callable[[], Result]) -> Result:
        """Call `compute` on rank 0, and broadcast its result."""
        return self.ask_first(None, lambda _: [compute()] * self.size)

    def among(self, ranks: Sequence[int]) -> "Communicator":
        """Return a communicator for a subset of the workers, which must include this one."""
        return _Group(self, ranks)


@attrs.frozen(slots=False)
class Alone(Communicator):
    """The one worker of a run on a single machine."""

    rank, size = 0, 1

    def send(self, peer: int, message: Any) -> None:
        raise IndexError(f"There is no worker {peer}.")

    def receive(self, peer: int) -> Any:
        raise IndexError(f"There is no worker {peer}.")


class _Group(Communicator):
    def __init__(self, everyone: Communicator, ranks: Sequence[int]) -> None:
        self._everyone, self._ranks = everyone, list(ranks)
        self.rank, self.size = self._ranks.index(everyone.rank), len(ranks)

    def send(self, peer: int, message: Any) -> None:
        self._everyone.send(self._ranks[peer], message)

    def receive(self, peer: int) -> Any:
        return self._everyone.receive(self._ranks[peer])
