"""The customer played by a person."""

import asyncio
import sys
import threading
from concurrent.futures import Future

from tausweep.episode.arguments import parse_arguments
from tausweep.episode.views import Customer, CustomerView
from tausweep.errors import Halted
from tausweep.messages import Message, ToolCall
from tausweep.text import printable
from tausweep.world.domain import Domain


def human(domain: Domain) -> Customer:
    """A person at the terminal, who works their own device with `/tool {arguments}`."""

    async def customer(view: CustomerView) -> Message:
        if "briefed" not in view.memory:
            view.memory["briefed"] = True
            _show(f"\n{view.instruction}\n\nType {domain.rules.stop_tokens[0]} to end.")
            if view.tools:
                _show(f"Use a tool with /NAME {{JSON}}: {', '.join(domain.toolboxes['user'])}")
        heard = view.messages[-1]
        _show(f"\n{'Tool' if heard.role == 'tool' else 'Agent'}: {heard.text}")
        while True:
            line = await _typed_line()
            name, _, arguments = line[1:].partition(" ")
            if line and not (view.tools and line.startswith("/")):
                return Message.assistant(line)
            if line and parse_arguments(arguments) is not None:
                return Message.assistant(None, ToolCall(name, arguments or "{}"))

    return customer


def _show(text: str) -> None:
    print(printable(text), file=sys.stderr, flush=True)


async def _typed_line() -> str:
    # A daemon thread, since an executor's would keep the process waiting for a line at its exit.
    typed: Future[str] = Future()
    typed.set_running_or_notify_cancel()
    threading.Thread(target=lambda: typed.set_result(sys.stdin.readline()), daemon=True).start()
    line = await asyncio.wrap_future(typed)
    if not line:
        raise Halted("the input ended")
    return line.strip()
