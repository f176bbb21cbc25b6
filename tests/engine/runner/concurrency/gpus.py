"""Servers and sweeps on a simulated clock, for the controller of automatic concurrency."""

import heapq
import itertools
import random
from collections import OrderedDict, deque
from functools import partial

_serial = itertools.count()


class Clock:
    def __init__(self):
        self.now, self._events = 0.0, []

    def at(self, time, action):
        heapq.heappush(self._events, (time, next(_serial), action))

    def run(self, until):
        while self._events and self._events[0][0] <= until:
            self.now, _, action = heapq.heappop(self._events)
            action()
        self.now = until


class Gpu:
    """It batches continuously, reads prompts first, and evicts the least recently used history.

    Times are in milliseconds: a decoding step, its part for each request, and a prompt token.
    """

    def __init__(self, clock, cache, step, each, prefill, slots=256):
        self.clock, self.room, self.slots = clock, cache, slots
        self.step, self.each, self.prefill = step / 1000, each / 1000, prefill / 1000
        self.waiting, self.running, self.cache = deque(), [], OrderedDict()
        self.in_use = self.cached = self.plan = 0
        self.steps = self.busy_until = 0.0

    def submit(self, history, prompt, output, done):
        self._catch_up()
        self.waiting.append((history, prompt, output, done))
        self._admit()

    def _pace(self):
        return self.step + self.each * len(self.running)

    def _catch_up(self):
        if self.clock.now > self.busy_until:
            self.steps += (self.clock.now - self.busy_until) / self._pace()
            self.busy_until = self.clock.now

    def _admit(self):
        while self.waiting and len(self.running) < self.slots:
            if self.running and self.in_use + self.waiting[0][1] > self.room:
                break
            history, prompt, output, done = self.waiting.popleft()
            kept = self.cache.pop(history, 0)
            self.cached, self.in_use = self.cached - kept, self.in_use + prompt
            while self.cache and self.in_use + self.cached > self.room:
                self.cached -= self.cache.popitem(last=False)[1]
            self.busy_until += (prompt - kept) * self.prefill
            heapq.heappush(
                self.running, (self.steps + output, next(_serial), history, prompt, done)
            )
        self.plan += 1
        if self.running:
            left = max(0, self.running[0][0] - self.steps) * self._pace()
            self.clock.at(self.busy_until + left, partial(self._finish, self.plan))

    def _finish(self, plan):
        if plan == self.plan:
            self._catch_up()
            *_, history, prompt, done = heapq.heappop(self.running)
            self.in_use, self.cached = self.in_use - prompt, self.cached + prompt
            self.cache[history] = prompt
            self._admit()
            done()


class Api:
    """Its latency is noisy, and does not depend on the load."""

    def __init__(self, clock, seconds, noise):
        self.clock, self.seconds, self.noise = clock, seconds, noise
        self.random = random.Random(1)

    def submit(self, history, prompt, output, done):
        self.clock.at(
            self.clock.now + self.seconds * self.random.lognormvariate(0, self.noise), done
        )


class Fixed:
    def __init__(self, limit):
        self.limit = limit

    def replied(self, *reply):
        pass

    grow = update = replied


class Sweep:
    """Endless episodes. `servers` and `controllers` are the customer's and then the agent's."""

    def __init__(self, clock, servers, controllers, tick=0.05):
        self.clock, self.servers, self.controllers, self.tick = clock, servers, controllers, tick
        self.random, self.replies, self.stopped = random.Random(0), [], False
        self.in_flight = self._told = 0
        self._tend()

    def rate(self, start, end):
        return sum(start <= time < end for time, _ in self.replies) / (end - start)

    def _tend(self):
        for controller in set(self.controllers):
            controller.grow(self.clock.now, len(self.replies) - self._told)
            controller.update(self.clock.now, self.in_flight)
        self._told = len(self.replies)
        self._fill()
        self.clock.at(self.clock.now + self.tick, self._tend)

    def _fill(self):
        while not self.stopped and self.in_flight < min(each.limit for each in self.controllers):
            self.in_flight += 1
            self._ask(next(_serial), self.random.randint(6, 34), [100, 50])

    def _ask(self, episode, turns, prompts):
        if not turns:
            self.in_flight -= 1
            self._fill()
            return
        side, sent = int(self.random.random() < 0.62), self.clock.now
        output = 1 + int(self.random.gammavariate(3, 27 if side else 10))
        prompts[side] += output + int(self.random.expovariate(1 / (150 if side else 80)))

        def done():
            self.replies.append((self.clock.now, self.clock.now - sent))
            self.controllers[side].replied(self.clock.now - sent, prompts[side], 0, output)
            self._ask(episode, turns - 1, prompts)

        self.servers[side].submit((episode, side), prompts[side], output, done)
