import asyncio
import time

from tausweep.errors import TransientError
from tausweep.models.limits.circuit_breaker import CircuitBreaker
from tausweep.models.providers.endpoint import Endpoint


def failing(times):
    breaker = CircuitBreaker(Endpoint(name="lab", preset="generic", urls=()), "lab/model")
    for _ in range(times):
        breaker.failed(TransientError("503"))
    return breaker


async def test_only_a_request_sent_during_an_outage_can_end_it():
    before = time.monotonic() - 1
    breaker = failing(8)
    waiting = [asyncio.create_task(breaker.turn()) for _ in range(20)]
    await asyncio.sleep(0)
    breaker.served(before)
    assert breaker.down
    breaker.served(time.monotonic())
    assert not breaker.down
    await asyncio.wait_for(asyncio.gather(*waiting), 5)


async def test_any_reply_breaks_a_row_of_failures():
    before = time.monotonic() - 1
    breaker = failing(7)
    breaker.served(before)
    breaker.failed(TransientError("503"))
    assert not breaker.down


async def test_failures_that_were_one_requests_own_are_no_outage():
    breaker = failing(12)
    breaker.discount(4)
    assert breaker.down
    breaker.discount(4)
    assert not breaker.down
