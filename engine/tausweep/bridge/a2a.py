"""An agent in another process, which is spoken to over A2A."""

import asyncio
from uuid import uuid4

import httpx
from a2a import types
from a2a.client import A2ACardResolver, ClientConfig, create_client
from a2a.client.errors import A2AClientError
from a2a.helpers import get_text_parts, new_text_message
from a2a.utils.errors import A2AError
from yarl import URL

import tausweep.bridge.mcp  # noqa: F401  Loading it during an episode would hold up the others.
from tausweep.episode.views import AgentView
from tausweep.errors import AgentDown, GiveUp, TransientError, UsageError
from tausweep.models.network import proxy_for, tls_context

_TIMEOUT = httpx.Timeout(3600, connect=30)
"""A turn may hold many model calls, each of which waits for the rate limiter."""
_WAITS = (0.1, 0.5, 2.0)
_BINDINGS = ["JSONRPC", "HTTP+JSON"]
_State = types.TaskState


class TaskFailed(Exception):
    """The remote agent crashed."""


class RemoteAgent:
    def __init__(self, url: str, *, has_model: bool) -> None:
        try:
            given = URL(url)
        except ValueError:
            given = URL()
        if given.scheme not in ("http", "https") or not given.host:
            raise UsageError("An A2A agent needs its URL, as in a2a:http://localhost:9000.")
        if given.user or given.password or given.query:
            raise UsageError(
                "An A2A agent's URL is stored with the run: leave out its password and query."
            )
        self.url, self._has_model = url, has_model
        self._card: types.AgentCard | None = None

    async def __call__(self, view: AgentView) -> str:
        # An episode that is resumed starts again, so its context must be new to the agent.
        context = view.memory.setdefault("context", f"{view.episode_id}-{uuid4().hex[:12]}")
        message = new_text_message(
            view.messages[-1].text,
            context_id=context,
            task_id=view.memory.pop("task", None),
            role=types.Role.ROLE_USER,
        )
        names = ["episode_id", "policy", "mcp_url"]
        names += ["base_url", "api_key", "model_name"] if self._has_model else []
        message.metadata.update({name: getattr(view, name) for name in names})
        reply = await self._send(types.SendMessageRequest(message=message))
        if reply.HasField("message"):
            return "\n".join(get_text_parts(reply.message.parts))
        task, state = reply.task, reply.task.status.state
        said = "\n".join(get_text_parts(task.status.message.parts))
        if state == _State.TASK_STATE_REJECTED:
            raise GiveUp(said)
        if state == _State.TASK_STATE_INPUT_REQUIRED:
            view.memory["task"] = task.id
        elif state != _State.TASK_STATE_COMPLETED:
            raise TaskFailed(f"{_State.Name(state)}: {said:.500}")
        # A task that goes on lists its earlier artifacts again.
        seen = view.memory.setdefault("artifacts", set())
        new = [each for each in task.artifacts if (task.id, each.artifact_id) not in seen]
        seen.update((task.id, each.artifact_id) for each in new)
        made = "\n".join(text for each in new for text in get_text_parts(each.parts))
        return (made or said) if state == _State.TASK_STATE_COMPLETED else (said or made)

    async def _send(self, request: types.SendMessageRequest) -> types.StreamResponse:
        """Only a request that never arrived is sent again, as a turn cannot be undone."""
        waits = iter(_WAITS)
        while True:
            try:
                return await self._post(request)
            except A2AClientError as error:
                cause = error.__cause__
                unsent = isinstance(cause, httpx.ConnectError | httpx.ConnectTimeout)
                if not (unsent or self._card is None):
                    raise TransientError(f"The A2A agent at {self.url} failed: {error}") from None
                if (wait := next(waits, None)) is None:
                    raise AgentDown(
                        f"No A2A agent answers at {self.url} ({cause or error!s:.200}): start "
                        "it, and resume."
                    ) from None
                await asyncio.sleep(wait)
            except A2AError as error:
                raise TaskFailed(f"{type(error).__name__}: {error!s:.500}") from None

    async def _post(self, request: types.SendMessageRequest) -> types.StreamResponse:
        proxy = proxy_for(URL(self.url), None)
        async with httpx.AsyncClient(
            timeout=_TIMEOUT,
            verify=tls_context(None),
            proxy=str(proxy or "") or None,
            trust_env=False,
        ) as http:
            self._card = self._card or await A2ACardResolver(http, self.url).get_agent_card()
            config = ClientConfig(
                streaming=False, httpx_client=http, supported_protocol_bindings=_BINDINGS
            )
            client = await create_client(self._card, config)
            (reply,) = [each async for each in client.send_message(request)]
            return reply
