"""The threads that wait for child processes."""

import asyncio
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

T = TypeVar("T")

# Few run at once, and the rest queue, so that a time limit measures the command and not the load.
_POOL = ThreadPoolExecutor(4 * (os.cpu_count() or 1), "retrieval")


async def in_thread(function: Callable[..., T], *arguments: Any) -> T:
    return await asyncio.get_running_loop().run_in_executor(_POOL, function, *arguments)
