"""An episode's tools over MCP. The official server speaks ASGI, and is called from aiohttp."""

import asyncio
from collections.abc import MutableMapping
from typing import TYPE_CHECKING, Any

from aiohttp import web
from mcp import types
from mcp.server import Server, ServerRequestContext
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager

from tausweep.errors import UsageError
from tausweep.version import __version__

if TYPE_CHECKING:
    from tausweep.bridge.access import Access


class ToolServer:
    """It keeps no sessions, since the token in the URL says which episode is meant."""

    def __init__(self, loop: asyncio.AbstractEventLoop, most_bytes: int) -> None:
        server = Server("tausweep", version=__version__, on_list_tools=_list, on_call_tool=_call)
        self._manager = StreamableHTTPSessionManager(
            server, json_response=True, stateless=True, max_request_body_size=most_bytes
        )
        self._ready = asyncio.Event()
        self._running = asyncio.run_coroutine_threadsafe(self._run(), loop)

    async def _run(self) -> None:
        async with self._manager.run():
            self._ready.set()
            await asyncio.Event().wait()

    async def respond(self, access: "Access", request: web.Request, body: bytes) -> web.Response:
        await self._ready.wait()
        scope = {
            "type": "http",
            "method": request.method,
            "path": "/mcp",
            "query_string": b"",
            "headers": [(name.lower(), value) for name, value in request.raw_headers],
            "state": {"access": access},
        }
        incoming: asyncio.Queue[dict[str, Any]] = asyncio.Queue()
        incoming.put_nowait({"type": "http.request", "body": body})
        sent: list[MutableMapping[str, Any]] = []

        async def send(event: MutableMapping[str, Any]) -> None:
            sent.append(event)

        await self._manager.handle_request(scope, incoming.get, send)
        start, *parts = sent
        return web.Response(
            status=start["status"],
            headers=[(name.decode(), value.decode()) for name, value in start["headers"]],
            body=b"".join(part.get("body", b"") for part in parts),
        )


def _access(context: ServerRequestContext[Any, Any]) -> "Access":
    assert context.request is not None
    access: Access = context.request.state.access
    return access


async def _list(context: ServerRequestContext[Any, Any], _: object) -> types.ListToolsResult:
    schemas = _access(context).own.conversation.domain.schemas["agent"]
    tools = [
        types.Tool(name=f["name"], description=f.get("description"), input_schema=f["parameters"])
        for f in (schema["function"] for schema in schemas)
    ]
    return types.ListToolsResult(tools=tools)


async def _call(
    context: ServerRequestContext[Any, Any], params: types.CallToolRequestParams
) -> types.CallToolResult:
    """A tool's refusal is an ordinary result, or clients would reword what the model reads."""
    try:
        text, failed = await _access(context).own.call(params.name, params.arguments or {}), False
    except UsageError as error:
        text, failed = str(error), True
    return types.CallToolResult(content=[types.TextContent(text=text)], is_error=failed)
