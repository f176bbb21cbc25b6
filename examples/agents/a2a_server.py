"""An A2A agent in a process of its own. It does not import tausweep.

pip install 'a2a-sdk[http-server]' mcp openai uvicorn
python examples/agents/a2a_server.py 9000 &
tausweep run --domain hotel --model mock/reference --agent a2a:http://127.0.0.1:9000
"""

import json
import socket
import sys

import uvicorn
from a2a.helpers import new_text_message
from a2a.server.agent_execution import AgentExecutor, RequestContext
from a2a.server.events import EventQueue
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes
from a2a.server.tasks import InMemoryTaskStore
from a2a.types import AgentCard, AgentInterface
from mcp import Client
from openai import APIStatusError, AsyncOpenAI
from starlette.applications import Starlette


class Support(AgentExecutor):
    def __init__(self) -> None:
        self.histories: dict[str, list[dict[str, object]]] = {}
        self.openai = AsyncOpenAI(api_key="given with each message")

    async def execute(self, context: RequestContext, event_queue: EventQueue) -> None:
        given = context.message.metadata
        system = {"role": "system", "content": given["policy"]}
        history = self.histories.setdefault(context.context_id, [system])
        history.append({"role": "user", "content": context.get_user_input()})
        openai = self.openai.with_options(base_url=given["base_url"], api_key=given["api_key"])
        async with Client(given["mcp_url"]) as mcp:
            try:
                said = await answer(history, openai, given["model_name"], mcp)
            except APIStatusError as error:
                if error.status_code != 401:
                    raise
                said = ""  # A tool call ended the episode.
        await event_queue.enqueue_event(new_text_message(said, context_id=context.context_id))

    async def cancel(self, context: RequestContext, event_queue: EventQueue) -> None:
        self.histories.pop(context.context_id, None)


async def answer(history: list, openai: AsyncOpenAI, model: str, mcp: Client) -> str:
    functions = [
        {"name": tool.name, "description": tool.description, "parameters": tool.input_schema}
        for tool in (await mcp.list_tools()).tools
    ]
    tools = [{"type": "function", "function": function} for function in functions]
    while True:
        reply = await openai.chat.completions.create(model=model, messages=history, tools=tools)
        message = reply.choices[0].message
        history.append(message.to_dict())
        if not message.tool_calls:
            return message.content or ""
        for call in message.tool_calls:
            result = await mcp.call_tool(call.function.name, json.loads(call.function.arguments))
            text = result.content[0].text
            history.append({"role": "tool", "tool_call_id": call.id, "content": text})


if __name__ == "__main__":
    listening = socket.create_server(("127.0.0.1", int(sys.argv[1])))
    url = f"http://127.0.0.1:{listening.getsockname()[1]}"
    interface = AgentInterface(url=url, protocol_binding="JSONRPC", protocol_version="1.0")
    card = AgentCard(name="Support", version="1", supported_interfaces=[interface])
    handler = DefaultRequestHandler(Support(), InMemoryTaskStore(), card)
    app = Starlette(routes=[*create_agent_card_routes(card), *create_jsonrpc_routes(handler, "/")])
    print(url, flush=True)
    uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listening])
