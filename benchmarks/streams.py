"""CPU per streamed event, beside bare aiohttp reading the same stream.

A model sends one event at a time, and so does the server here. Bare aiohttp then only takes the
bytes. A buffering gateway sends many at once, and there bare aiohttp reads lines and parses each
event, as no client could do less. Neither floor builds a reply.
"""

import argparse
import asyncio
import multiprocessing
import socket
import statistics
import sys
import time
from collections.abc import Awaitable, Callable

import orjson
import uvloop
from aiohttp import web
from measuring import Targets, spread

from tausweep.models.providers.configure import endpoint_for
from tausweep.models.streams import ASSEMBLERS, to_events
from tausweep.models.transport import Route, open_session

TEXT, STREAMS, LONGEST_SECONDS = "Sixteen letters." * 300, 20, 600
HEAD = {"id": "reply-0123456789abcdef", "model": "gpt-4o-2024-08-06", "usage": {"tokens": 1}}
SAID = {"type": "message", "id": "msg_1", "content": [{"type": "output_text", "text": TEXT}]}
BODIES = {
    "chat": {"created": 1, "choices": [{"message": {"content": TEXT}, "finish_reason": "stop"}]},
    "responses": {"status": "completed", "output": [SAID]},
    "anthropic": {"stop_reason": "end_turn", "content": [{"type": "text", "text": TEXT}]},
}
EVENTS = {api: to_events(api, HEAD | body) for api, body in BODIES.items()}
PACES = {"paced": "one at a time", "burst": "all at once"}


async def serve(listening: socket.socket) -> None:
    async def handle(request: web.BaseRequest) -> web.StreamResponse:
        await request.read()
        _, api, pace = request.path.split("/")
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        for chunk in EVENTS[api] if pace == "paced" else [b"".join(EVENTS[api])]:
            await response.write(chunk)
            await asyncio.sleep(0.005)
        return response

    await asyncio.get_running_loop().create_server(web.Server(handle), sock=listening)
    await asyncio.sleep(LONGEST_SECONDS)


async def microseconds(read: Callable[[], Awaitable[None]], api: str, times: int) -> float:
    began = time.process_time()
    for _ in range(times):
        await asyncio.gather(*(read() for _ in range(STREAMS)))
    return 1e6 * (time.process_time() - began) / (times * STREAMS * len(EVENTS[api]))


async def compare(base: str, api: str, pace: str, rounds: int, targets: Targets) -> None:
    url, session = f"{base}/{api}/{pace}", open_session()
    route = Route(endpoint_for("vllm", {"base_url": base}, {}), url, {})

    async def ours() -> None:
        *_, raw = await route.post(session, b"{}", None, ASSEMBLERS[api]())
        assert TEXT.encode() in raw

    async def bare() -> None:
        async with session.post(url, data=b"{}") as reply:
            if pace == "paced":
                async for _ in reply.content.iter_any():
                    pass
            else:
                async for line in reply.content:
                    if line.startswith(b"data: {"):
                        orjson.loads(line[6:])

    times = 1 if pace == "paced" else 10
    async with session:
        await microseconds(bare, api, 1)  # It opens the connections.
        pairs = [
            [await microseconds(read, api, times) for read in (ours, bare)] for _ in range(rounds)
        ]
    mine, floor = zip(*pairs, strict=True)
    print(f"{api}, {PACES[pace]}: {spread(mine)} µs an event, against {spread(floor)}")
    targets.at_most("  against bare aiohttp", statistics.median(a / b for a, b in pairs), 2)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    rounds, targets = parser.parse_args().rounds, Targets()
    listening = socket.create_server(("127.0.0.1", 0))
    base = f"http://127.0.0.1:{listening.getsockname()[1]}"
    forking = multiprocessing.get_context("fork")
    forking.Process(target=lambda: uvloop.run(serve(listening)), daemon=True).start()
    for pace in PACES:
        for api in EVENTS:
            uvloop.run(compare(base, api, pace, rounds, targets))
    sys.exit(targets.missed)


if __name__ == "__main__":
    main()
