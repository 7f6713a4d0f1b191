"""Helpers for asyncio tasks."""

import asyncio
from collections.abc import Awaitable
from typing import Any


async def wait_first(*awaitables: Awaitable[Any]) -> Any:
    """Return or raise as the first of `awaitables` to finish, after cancelling the others.

    The cancelled tasks are awaited, so their cleanup has run when this returns.
    """
    tasks = [asyncio.ensure_future(awaitable) for awaitable in awaitables]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
    return next(task for task in tasks if task in done).result()
