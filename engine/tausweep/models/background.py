"""OpenAI's background mode: a request is submitted, its id is journalled, and it is polled."""

import asyncio
import re
import time
from functools import partial
from typing import TYPE_CHECKING

from tausweep.errors import Declined, ModelError, TransientError
from tausweep.models.bodies import Body, Pending, Submitted, parse_body
from tausweep.models.providers.classify import classify
from tausweep.models.transport import Answer, Route
from tausweep.models.wires.writing import digest
from tausweep.text import json_bytes

if TYPE_CHECKING:
    from tausweep.models.model import Model

_FIRST_POLL, _SLOWEST_POLL = 0.1, 30.0
_LONGEST_WAIT = 10 * 3600.0
_MOST_NOT_FOUND = 5
_ID = re.compile(r"\w[\w.=-]{0,999}", re.ASCII)
_UNFINISHED = ("queued", "in_progress")


async def in_background(model: "Model", url: str, body: Body, conversation: object) -> Answer:
    """The finished response. A failed poll is repeated, and never submits the request again."""
    route = partial(Route, model.endpoint, headers=model.wire.headers)
    pending = body.pending or Pending(None, lambda _: None)
    if submitted := pending.submitted:
        pending.submitted = None  # If it has failed, the next attempt submits the request anew.
        return await _poll(model, route(f"{url}/{submitted.id}"), submitted, earlier=True)
    answer = await route(url).post(model.client.session, _kept(body.take(), model, conversation))
    if answer[0] != 200:
        return answer
    response = parse_body(answer[2])
    submitted = Submitted(str(response.get("id") or ""), str(model.endpoint.tier))
    if response.get("status") not in _UNFINISHED:
        return _finished(answer, submitted)
    if not _ID.fullmatch(submitted.id):
        raise ModelError(f"{model.name} queued a request with no usable id: use another tier.")
    pending.journal(submitted)
    model.breaker.served(time.monotonic())  # Hours with no reply are no outage here.
    return await _poll(model, route(f"{url}/{submitted.id}"), submitted, earlier=False)


async def _poll(model: "Model", route: Route, submitted: Submitted, *, earlier: bool) -> Answer:
    give_up, wait, not_found = time.monotonic() + _LONGEST_WAIT, _FIRST_POLL, 0
    while time.monotonic() < give_up:
        await _sleep(model, wait)
        wait = min(_SLOWEST_POLL, 1.5 * wait)
        try:
            answer = status, headers, raw = await route.get(model.client.session)
            if status == 200 and parse_body(raw).get("status") in _UNFINISHED:
                continue
        except TransientError:
            continue
        if status == 404:
            if earlier:
                raise TransientError(f"the provider no longer has the response {submitted.id}")
            if (not_found := not_found + 1) >= _MOST_NOT_FOUND:
                raise ModelError(
                    f"{model.name} queued {submitted.id}, and then could not find it: its "
                    "endpoint may not serve background mode, so use another tier."
                )
        elif status == 200 or not isinstance(
            classify(model.endpoint, model.request.model, status, headers, raw), TransientError
        ):
            return _finished(answer, submitted)
    raise Declined(f"{model.name} has not finished {submitted.id}: resume later to collect it.")


async def _sleep(model: "Model", seconds: float) -> None:
    """A run that is stopping need not wait, since its next launch collects the reply."""
    until = time.monotonic() + seconds
    while not (stopped := model.stopped) and (left := until - time.monotonic()) > 0:
        await asyncio.sleep(min(left, 1.0))
    if stopped:
        raise type(stopped)(*stopped.args)


def _kept(body: bytes, model: "Model", conversation: object) -> bytes:
    """An unstored response lasts ten minutes, which a killed run would miss."""
    if "store" not in model.request.extra:
        body = body.replace(b'"store":false', b'"store":true', 1)
    assert model.tier
    # One id for a conversation moves its later turns up the queue.
    options = {
        "completion_window": model.tier.window,
        "continuation_id": digest(repr(conversation)),
    }
    return b'%b,"background_options":%b}' % (body[:-1], json_bytes(options))


def _finished(answer: Answer, submitted: Submitted) -> Answer:
    """A response does not name its window, so the tier that it is billed at is written into it."""
    status, headers, raw = answer
    if status != 200:
        return answer
    response = parse_body(raw)
    served = response.get("service_tier") or "default"
    discounted = response.get("background") is True and served == "default"
    return (
        status,
        headers,
        json_bytes(response | {"service_tier": submitted.tier if discounted else served}),
    )
