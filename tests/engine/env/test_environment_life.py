"""An environment outlives outages and event loops, and says when it is closed."""

import asyncio
import gc
from concurrent.futures import ThreadPoolExecutor

import pytest

import tausweep
from tests.engine.env.test_python import environment
from tests.scripted import scripted

FAILURES = {
    "an outage": (503, {}),
    "a bad key": (401, {"error": {"message": "Incorrect API key provided"}}),
    "no credit": (429, {"error": {"code": "insufficient_quota", "message": "Out of quota."}}),
    "an unknown model": (404, {"error": {"code": "model_not_found", "message": "No model."}}),
}


@pytest.mark.parametrize("failure", FAILURES.values(), ids=FAILURES)
async def test_it_works_again_when_the_provider_does(failure):
    with scripted() as server:
        async with environment(server, patience=0.05) as env:
            rollouts = [await env.reset(0) for _ in range(10)]
            usual, server.models["user"] = server.models["user"], lambda request: failure
            steps = [each.step("Hello.") for each in rollouts]
            raised = await asyncio.gather(*steps, env.reset(0), return_exceptions=True)
            assert all(isinstance(each, tausweep.TausweepError) for each in raised)
            server.models["user"] = usual
            await rollouts[0].step("Hello.")
            assert rollouts[0].done
            assert not (await env.reset(0)).done


def test_each_step_may_have_its_own_loop_and_thread():
    with scripted() as server, ThreadPoolExecutor(4) as threads:
        env = environment(server, rpm=6000)
        rollouts = [asyncio.run(env.reset(0)) for _ in range(8)]
        list(threads.map(lambda each: asyncio.run(each.step("Hi")), rollouts))
        asyncio.run(env.close())
    assert [each.stop for each in rollouts] == ["user_stop"] * 8
    assert env.cost == pytest.approx(16 * 0.002)


async def test_a_closed_one_raises_an_ordinary_error():
    with scripted() as server:
        async with environment(server) as env:
            rollout = await env.reset(0)
            server.models["user"] = server.hang
            in_flight = asyncio.create_task(rollout.fork().step("Hi"))
            while len(server.requests) < 2:
                await asyncio.sleep(0.01)
        await env.close()
        for late in (in_flight, env.reset(0), rollout.step("Hi")):
            with pytest.raises(tausweep.UsageError, match="closed"):
                await late


def test_one_that_is_never_closed_ends_its_thread_after_its_last_rollout():
    with scripted() as server:
        rollout = asyncio.run(environment(server).reset(0))
        gc.collect()
        asyncio.run(rollout.step("Hi"))
        thread = rollout._env._sender._thread
        del rollout
        gc.collect()
        thread.join(30)
    assert not thread.is_alive()
