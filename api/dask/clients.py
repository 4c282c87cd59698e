"""Choosing a Dask client, and supporting asynchronous ones."""

import asyncio
from collections.abc import Callable
from typing import Any

from distributed import Client, get_client

from graftboost.core.base.errors import DataTypeError


def chosen_client(client: Client | None) -> Client:
    """Return that client, or for None the default one."""
    if not isinstance(client, Client | None):
        raise DataTypeError(f"Expected a distributed.Client; got {type(client).__name__}.")
    return get_client() if client is None else client


def now_or_awaitable(client: Client, work: Callable[[], Any]) -> Any:
    """Run blocking work, or for an asynchronous client return an awaitable of it.

    Called from another thread than its event loop's, that client blocks like any other.
    """
    return asyncio.to_thread(work) if client.asynchronous else work()
