"""The contract of what carries messages between the workers of one training run."""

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
        """Post a message, which must not change afterwards, without waiting for its receiver."""

    @abc.abstractmethod
    def receive(self, peer: int) -> Any:
        """Wait for a peer's next message. Raise, and never hang, if the run has been given up."""

    def all_gather(self, value: Value) -> list[Value]:
        """Return every worker's value, by rank, after about log2(size) messages."""
        known = [value]  # Of this rank and of those that follow it, in a circle.
        while len(known) < self.size:
            self.send((self.rank - len(known)) % self.size, known[: self.size - len(known)])
            known = known + self.receive((self.rank + len(known)) % self.size)
        return [known[(rank - self.rank) % self.size] for rank in range(self.size)]

    def ask_first(self, value: Value, answer: Callable[[list[Value]], Sequence[Result]]) -> Result:
        """Have the first worker turn everyone's value into a result for each."""
        if self.rank > 0:
            self.send(0, value)
            result: Result = self.receive(0)
            return result
        results = answer([value, *map(self.receive, range(1, self.size))])
        for peer in range(1, self.size):
            self.send(peer, results[peer])
        return results[0]

    def from_first(self, compute: Callable[[], Result]) -> Result:
        """Return to all what the first worker computes."""
        return self.ask_first(None, lambda _: [compute()] * self.size)

    def among(self, ranks: Sequence[int]) -> "Communicator":
        """Return a communicator of those workers, of which this is one."""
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
