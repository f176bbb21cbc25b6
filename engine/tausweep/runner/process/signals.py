"""A launch runs on an event loop of its own, and takes signals as requests to stop."""

import asyncio
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType

from tausweep.runner.process.streams import expendable, expendable_output
from tausweep.runner.supervisor import Supervisor
from tausweep.text import printable

Blocks = Callable[[FrameType | None], object]
"""Whether a stack is in a user's code, which may be holding up the event loop."""


def tell(message: str) -> None:
    print(printable(message), file=expendable(sys.stderr), flush=True)


def run_with_signals(launch: Supervisor, blocks: Blocks = lambda frame: None) -> None:
    """Run on a new event loop, taking Ctrl-C, SIGTERM and SIGHUP as requests to stop."""

    async def main() -> None:
        with _signals_to(launch, blocks), expendable_output():
            await launch.run()

    if sys.platform == "win32":
        asyncio.run(main())
    else:
        import uvloop

        uvloop.run(main())


@contextmanager
def _signals_to(launch: Supervisor, blocks: Blocks) -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    loop, main, asked = asyncio.get_running_loop(), asyncio.current_task(), False
    stops = [signal.SIGINT, signal.SIGTERM]
    hang_up = getattr(signal, "SIGHUP", None)
    if hang_up and signal.getsignal(hang_up) == signal.SIG_DFL:  # under nohup, it is ignored
        stops.append(hang_up)

    def handle(number: int, frame: FrameType | None) -> None:
        nonlocal asked
        # A closing terminal may send two, and neither says that paid replies are to be dropped.
        if number == hang_up and (asked or launch.only_waiting):
            return
        if launch.only_waiting:
            raise KeyboardInterrupt
        loop.call_soon_threadsafe(launch.interrupt)
        again, asked = asked, True
        if again and blocks(frame):
            # The loop would hear of it only after every ready episode had blocked in its turn.
            for task in asyncio.all_tasks(loop) - {main}:
                task.cancel()
            raise asyncio.CancelledError

    before = {number: signal.signal(number, handle) for number in stops}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
