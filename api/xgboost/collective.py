"""XGBoost's collective calls as they act in one process. To train on several, use Dask."""

import enum
import platform
from typing import Any, TypeVar

import numpy as np

from graftboost.core.base.arrays import Array
from graftboost.core.base.errors import DataTypeError, ParameterError

__all__ = [
    "CommunicatorContext",
    "Op",
    "allreduce",
    "broadcast",
    "communicator_print",
    "finalize",
    "get_processor_name",
    "get_rank",
    "get_world_size",
    "init",
    "is_distributed",
]

Sent = TypeVar("Sent")

Op = enum.IntEnum("Op", ["MAX", "MIN", "SUM", "BITWISE_AND", "BITWISE_OR", "BITWISE_XOR"], start=0)


def init(**args: Any) -> None:
    """Refuse to join a tracker, lest each worker train alone on its own rows."""
    if args:
        raise ParameterError(
            f"Joining a tracker is not offered; got {sorted(args)}. Use graftboost.dask."
        )


def finalize() -> None:
    """Leave the group, which holds nothing to free."""


def get_rank() -> int:
    return 0


def get_world_size() -> int:
    return 1


def is_distributed() -> bool:
    return False


def get_processor_name() -> str:
    return platform.node()


def communicator_print(msg: Any) -> None:
    print(str(msg).strip(), flush=True)


def broadcast(data: Sent, root: int) -> Sent:
    if root != 0:
        raise ParameterError(f"The only rank is 0, but root is {root!r}.")
    return data


def allreduce(data: Array, op: Op) -> Array:
    """Return a flat copy, since there is nothing to combine it with."""
    if not isinstance(data, np.ndarray):
        raise DataTypeError(f"allreduce takes a NumPy array; got {type(data).__name__}.")
    return data.flatten()


class CommunicatorContext:
    """Calls `init` and `finalize` around a `with` block."""

    def __init__(self, **args: Any) -> None:
        self.args = args

    def __enter__(self) -> dict[str, Any]:
        init(**self.args)
        return self.args

    def __exit__(self, *args: Any) -> None:
        finalize()
