"""`tausweep view`: the page and all its conversations, on loopback. It serves no file."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor

from aiohttp import web

from tausweep.analysis.tables.episodes import Cell, search
from tausweep.analysis.tables.groups import Group
from tausweep.errors import UsageError
from tausweep.messages import Json
from tausweep.report.html.explorer import Explorer
from tausweep.report.html.page import render
from tausweep.report.html.subject import Subject
from tausweep.text import json_bytes, printable

_HOST = "127.0.0.1"
_OWN_NAMES = (_HOST, "localhost", "[::1]")
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}

Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]


class Viewer:
    """The runs are read again for each load of the page, which `progress` tells when to reload."""

    def __init__(self, subject: Callable[[], Subject], progress: Callable[[], Json]) -> None:
        self._subject, self._progress = subject, progress
        self._explorer = Explorer(subject(), whole=True)

    def page(self, request: web.Request) -> web.Response:
        # The stamp is taken first, so that an episode stored meanwhile makes the page stale.
        stamp, subject = self._progress()["stamp"], self._subject()
        self._explorer = Explorer(subject, whole=True)
        return web.Response(text=render(subject, self._explorer, stamp), content_type="text/html")

    def progress(self, request: web.Request) -> web.Response:
        return web.json_response(body=json_bytes(self._progress()))

    def episode(self, request: web.Request) -> web.Response:
        group = self._group(request)
        task, trial = int(request.match_info["task"]), int(request.match_info["trial"])
        if task >= len(group.tasks) or trial >= group.setup.trials or not group.scored[task, trial]:
            raise web.HTTPNotFound(text="That episode is not scored.")
        ((_, body),) = self._explorer.episodes([Cell(group, task, trial)])
        return web.json_response(body=body)

    def search(self, request: web.Request) -> web.Response:
        found = search([*self._explorer.groups.values()], request.query.get("text", ""))
        return web.json_response(body=json_bytes([*map(self._explorer.name, found)]))

    def search_group(self, request: web.Request) -> web.Response:
        found = search([self._group(request)], request.query.get("text", ""))
        return web.json_response(body=json_bytes([(cell.task, cell.trial) for cell in found]))

    def _group(self, request: web.Request) -> Group:
        if group := self._explorer.groups.get(request.match_info["group"]):
            return group
        raise web.HTTPNotFound(text="The run has no such group.")


def serve(viewer: Viewer, port: int, announce: Callable[[str], None]) -> None:
    """Serve the page until interrupted."""
    with contextlib.suppress(KeyboardInterrupt), ThreadPoolExecutor(1) as worker:
        asyncio.run(_listen(_application(viewer, worker), port, announce))


def _application(viewer: Viewer, worker: ThreadPoolExecutor) -> web.Application:
    # One thread does all the reading and drawing: matplotlib's settings are global.
    def threaded(respond: Callable[[web.Request], web.Response]) -> Handler:
        async def handler(request: web.Request) -> web.Response:
            return await asyncio.get_running_loop().run_in_executor(worker, respond, request)

        return handler

    application = web.Application(middlewares=[_guard])
    application.router.add_get("/", threaded(viewer.page))
    episode = r"/episode/{group}/{task:[0-9]{1,9}}/{trial:[0-9]{1,9}}"
    application.router.add_get(episode, threaded(viewer.episode))
    application.router.add_get("/search", threaded(viewer.search))
    application.router.add_get("/search/{group}", threaded(viewer.search_group))
    application.router.add_get("/progress", threaded(viewer.progress))
    return application


@web.middleware
async def _guard(request: web.Request, handler: Handler) -> web.StreamResponse:
    """Another site's name may resolve to loopback, but its Host header gives it away."""
    host = request.headers.get("Host", "").lower()
    name, _, port = host.rpartition(":")
    # Any port will do, since a tunnel may forward another.
    if (name if port.isdecimal() else host) not in _OWN_NAMES:
        raise web.HTTPForbidden(text="This server answers only as localhost.")
    try:
        response = await handler(request)
    except UsageError as error:
        response = web.Response(status=500, text=printable(str(error)))
    response.headers.update(_HEADERS)
    return response


async def _listen(application: web.Application, port: int, announce: Callable[[str], None]) -> None:
    runner = web.AppRunner(application, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        await web.TCPSite(runner, _HOST, port).start()
        announce(f"http://{_HOST}:{runner.addresses[0][1]}/")
        await asyncio.Event().wait()
    except OSError as error:
        raise UsageError(
            f"Cannot listen on port {port} ({error.strerror}): choose another --port."
        ) from None
    finally:
        await runner.cleanup()
