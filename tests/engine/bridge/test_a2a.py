"""What becomes of each kind of answer from an A2A agent, served by the official SDK."""

import asyncio
import socket
from contextlib import asynccontextmanager

import pytest
import uvicorn
from a2a.helpers import new_task_from_user_message, new_text_part
from a2a.server.agent_execution import AgentExecutor
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes
from a2a.server.tasks import InMemoryTaskStore, TaskUpdater
from a2a.types import AgentCard, AgentInterface
from starlette.applications import Starlette

import tausweep
from tests.scripted import STOP, library, scripted


class Tasks(AgentExecutor):
    """It asks a question, and then ends its task as it was told to."""

    def __init__(self, ending):
        self.ending, self.contexts = ending, []

    async def execute(self, context, event_queue):
        self.contexts.append(context.context_id)
        task = TaskUpdater(event_queue, context.task_id, context.context_id)
        if not context.current_task:
            await event_queue.enqueue_event(new_task_from_user_message(context.message))
            return await task.requires_input(task.new_agent_message([new_text_part("Which?")]))
        await task.add_artifact([new_text_part("Renewed.")])
        return await getattr(task, self.ending)(task.new_agent_message([new_text_part("Over.")]))

    async def cancel(self, context, event_queue):
        raise NotImplementedError


@asynccontextmanager
async def served(executor):
    listening = socket.create_server(("127.0.0.1", 0))
    url = f"http://127.0.0.1:{listening.getsockname()[1]}"
    interface = AgentInterface(url=url, protocol_binding="JSONRPC", protocol_version="1.0")
    card = AgentCard(name="Tasks", version="1", supported_interfaces=[interface])
    handler = DefaultRequestHandler(executor, InMemoryTaskStore(), card)
    app = Starlette(routes=[*create_agent_card_routes(card), *create_jsonrpc_routes(handler, "/")])
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, ws="none"))
    running = asyncio.create_task(server.serve([listening]))
    try:
        yield f"a2a:{url}"
    finally:
        server.should_exit = True
        await running


@pytest.mark.parametrize(
    ("ending", "stop", "said"),
    [("complete", "user_stop", "Renewed."), ("reject", "gave_up", "Over."), ("failed", None, None)],
)
async def test_a_task_with_one_context_for_each_episode(ending, stop, said, tmp_path):
    executor = Tasks(ending)
    async with served(executor) as agent:
        with scripted(user=["Renew.", "L1.", STOP]) as server:
            options = server.options(tmp_path, agent=agent, model=None)
            run = await tausweep.run_async(domain=library(2), **options)
    assert sorted(map(executor.contexts.count, executor.contexts)) == [2] * 4
    rows = run.episodes.to_pylist()
    assert [row["stop"] for row in rows] == ([stop] * 2 if stop else [])
    for row in rows:
        assert [m["content"] for m in row["messages"] if m["by"] == "agent"] == ["Which?", said]
        assert (row["agent"], row["cost"]) == (agent, None)
    assert [(e["type"], e["by"]) for e in run.errors()] == [("TaskFailed", "agent")] * (
        2 - len(rows)
    )


def test_an_a2a_agent_that_is_down_is_not_scored(tmp_path, monkeypatch):
    monkeypatch.setattr("tausweep.bridge.a2a._WAITS", (0,))
    with scripted() as server:
        run = server.run(tmp_path, library(5), agent="a2a:http://127.0.0.1:9", concurrency=1)
    assert run.episodes.num_rows == 0
    assert [error["kind"] for error in run.errors()] == ["endpoint"]
    assert "No A2A agent answers at http://127.0.0.1:9" in run.record.launches[0].stopped[0]


@pytest.mark.parametrize("url", ["", "localhost:9", "http://me:secret@127.0.0.1:9", "http://[:9"])
def test_a_bad_a2a_url_is_refused_before_anything_is_spent(url, tmp_path):
    with scripted() as server, pytest.raises(tausweep.UsageError, match="A2A agent"):
        server.run(tmp_path, agent=f"a2a:{url}")
    assert server.requests == []
