"""The limiter against simulated providers, on a clock that jumps ahead whenever all are waiting."""

import asyncio
import random
import selectors
import time

import pytest

from tausweep.models.limits.limiter import Limiter
from tausweep.models.providers.endpoint import Endpoint


@pytest.fixture
def simulate(monkeypatch):
    clock = [1000.0]
    monkeypatch.setattr(time, "monotonic", lambda: clock[0])

    class Jumping(selectors.DefaultSelector):
        def select(self, timeout=None):
            clock[0] += max(timeout or 0, 1e-6)
            return []

    def simulate(refuses, seconds, size_at=lambda now: 1000, **limits):
        """The times at which 40 callers were served, and at which they were refused."""
        draws, served, refused = random.Random(0), [], []
        began = clock[0]

        async def caller(limiter):
            while True:
                size = size_at(clock[0] - began)
                reserved = await limiter.admit(size)
                sent = clock[0]
                if refuses(sent - began, size):
                    refused.append(sent - began)
                    await asyncio.sleep(0.05)
                    limiter.rate_limited(reserved, size, sent, None)
                    await asyncio.sleep(draws.uniform(0.1, 2))
                else:
                    served.append(sent - began)
                    await asyncio.sleep(draws.uniform(0.5, 1.5))
                    limiter.served(reserved, size, None)

        async def main():
            limiter = Limiter(Endpoint(name="lab", preset="generic", urls=(), **limits))
            callers = [asyncio.create_task(caller(limiter)) for _ in range(40)]
            await asyncio.sleep(seconds)
            for each in callers:
                each.cancel()

        with asyncio.Runner(loop_factory=lambda: asyncio.SelectorEventLoop(Jumping())) as runner:
            runner.run(main())
        return served, refused

    return simulate


def rate(times, start, end):
    return sum(start <= each < end for each in times) / (end - start)


def bucket(per_second, cost=lambda size: 1, taken=None):
    level, last = per_second, 0.0

    def refuses(now, size):
        nonlocal level, last
        level, last = min(per_second, level + (now - last) * per_second), now
        if level < cost(size):
            return True
        level -= cost(size)
        if taken is not None:
            taken.append(cost(size))
        return False

    return refuses


@pytest.mark.parametrize("rpm", [30, 100, 600])
def test_a_given_limit_is_filled_and_never_passed(simulate, rpm):
    served, refused = simulate(bucket(max(1, rpm / 60)), 120, rpm=rpm)
    assert refused == []
    assert rate(served, 0, 120) == pytest.approx(rpm / 60, rel=0.03)


@pytest.mark.parametrize("given", [{}, {"rpm": 2400}], ids=["unknown", "overstated"])
def test_a_limit_is_found_from_bare_refusals(simulate, given):
    served, refused = simulate(bucket(15), 240, **given)
    assert rate(served, 30, 240) > 0.9 * 15
    assert len(refused) < 0.03 * len(served)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("limit", "cost"), [(15, lambda size: 1), (30_000, lambda size: size // 4)], ids=["rpm", "tpm"]
)
def test_bare_refusals_show_which_kind_of_limit_it_is(simulate, limit, cost, seed):
    draws, taken = random.Random(seed), []

    def size_at(now):
        """A customer's requests are small and an agent's large, and both swell and shrink."""
        return int(draws.choice([2000, 10_000]) * (1 + abs(now % 40 - 20) / 10))

    served, refused = simulate(bucket(limit, cost, taken), 240, size_at)
    assert sum(taken) > 0.9 * limit * 240
    # These callers all send before the first answer, where a sweep would ramp up.
    assert sum(at > 0.05 for at in refused) < 0.03 * len(served)


@pytest.mark.parametrize("refused_size", [1000, 4000], ids=["requests", "bytes"])
def test_a_fresh_guess_sends_no_burst_into_the_refusal(monkeypatch, refused_size):
    monkeypatch.setattr(time, "monotonic", lambda: 1000.0)

    async def main():
        limiter = Limiter(Endpoint(name="lab", preset="generic", urls=()))
        for size in [1000] * 200 + [refused_size] * 6:
            await limiter.admit(size)
        for _ in range(6):
            limiter.rate_limited([], refused_size, 1000.0, None)
        waiting = [asyncio.create_task(limiter.admit(1000)) for _ in range(200)]
        await asyncio.sleep(0)
        return sum(each.done() for each in waiting)

    assert asyncio.run(main()) == 0


@pytest.mark.parametrize("kind", ["tokens", "input_tokens", "output_tokens"])
def test_a_429_leaves_no_credit_to_spend_on_more_of_them(monkeypatch, kind):
    clock = [1000.0]
    monkeypatch.setattr(time, "monotonic", lambda: clock[0])

    async def main():
        limiter = Limiter(Endpoint(name="lab", preset="generic", urls=()))
        limiter.learn({kind: 600_000})
        clock[0] += 5
        reserved = await limiter.admit(1000)
        clock[0] += 0.2
        limiter.rate_limited(reserved, 1000, 1005.0, None)
        waiting = [asyncio.create_task(limiter.admit(1000)) for _ in range(20)]
        await asyncio.sleep(0)
        return sum(each.done() for each in waiting)

    assert asyncio.run(main()) == 0


def test_a_guessed_limit_is_cut_by_up_to_half_while_one_request_in_ten_is_refused(monkeypatch):
    clock = [1000.0]
    monkeypatch.setattr(time, "monotonic", lambda: clock[0])

    async def main():
        limiter = Limiter(Endpoint(name="lab", preset="generic", urls=()))
        for _ in range(150):
            await limiter.admit(1000)
        for _ in range(5):
            limiter.rate_limited([], 1000, clock[0], None)
        guess = limiter.per_second
        for answer in range(1, 501):
            clock[0] += 0.01
            if answer % 10:
                limiter.served([], 1000, None)
            else:
                limiter.rate_limited([], 1000, clock[0], None)
        return limiter.per_second / guess

    assert asyncio.run(main()) == pytest.approx(0.5, abs=0.01)


def test_held_requests_wait_and_then_keep_to_the_limit():
    async def main():
        limiter = Limiter(Endpoint(name="lab", preset="generic", urls=(), rpm=1))
        limiter.hold(True)
        waiting = [asyncio.create_task(limiter.admit(1000)) for _ in range(20)]
        await asyncio.sleep(0.01)
        assert (limiter.held, any(each.done() for each in waiting)) == (20, False)
        limiter.hold(False)
        await asyncio.wait_for(waiting[0], 30)
        await asyncio.sleep(0.01)
        assert (limiter.held, sum(each.done() for each in waiting)) == (0, 1)

    asyncio.run(main())


@pytest.mark.parametrize(("given", "usual"), [({}, 40), ({"rpm": 600}, 10)])
def test_the_pace_comes_back_after_a_storm_of_refusals(simulate, given, usual):
    served, _ = simulate(lambda now, size: 10 < now < 70, 180, **given)
    assert rate(served, 130, 180) > 0.9 * usual


def test_stray_refusals_cost_little(simulate):
    draws = random.Random(1)
    served, _ = simulate(lambda now, size: draws.random() < 0.01, 240, rpm=600)
    assert rate(served, 0, 240) > 0.9 * 10
