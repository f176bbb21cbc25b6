import random

import pytest

from tausweep.runner.concurrency.controller import Controller
from tests.engine.runner.concurrency.gpus import Api, Clock, Fixed, Gpu, Sweep

SMALL = (30_000, 0.6, 0.005, 0.005)
MEDIUM = (120_000, 1.5, 0.015, 0.01)


def auto(timeout=600, most=4096):
    return Controller(timeout, most)


def swept(hardware, controller, seconds):
    clock = Clock()
    gpu = Gpu(clock, *hardware)
    sweep = Sweep(clock, [gpu, gpu], [controller, controller])
    clock.run(seconds)
    return sweep


@pytest.mark.parametrize(
    ("hardware", "fixed"),
    [
        (SMALL, (9, 12, 16)),
        (MEDIUM, (32, 44, 56)),
        ((10**9, 0.5, 0.05, 0.005, 1), (1, 2)),
        ((10**9, 1, 0.1, 0.01, 8), (8, 16)),
        ((10**9, 3, 0.03, 0.01, 48), (48, 64)),
    ],
    ids=["small", "medium", "1 slot", "8 slots", "48 slots"],
)
def test_it_reaches_the_best_fixed_throughput(hardware, fixed):
    best = max(swept(hardware, Fixed(number), 40).rate(10, 40) for number in fixed)
    assert swept(hardware, auto(), 80).rate(40, 80) >= 0.9 * best


def test_it_makes_way_for_a_neighbour_and_then_takes_the_room_back():
    controller = auto()
    ours = swept(MEDIUM, controller, 40)
    alone, peak = ours.rate(25, 40), controller.peak
    theirs = Sweep(ours.clock, ours.servers, [Fixed(30)] * 2)
    ours.clock.run(110)
    assert controller.limit < peak
    theirs.stopped = True
    ours.clock.run(190)
    assert ours.rate(160, 190) >= 0.9 * alone


@pytest.mark.parametrize("noise", [0, 0.3, 0.8])
def test_an_idle_server_is_filled_in_a_few_round_trips_despite_noise(noise):
    clock, controller = Clock(), auto()
    Sweep(clock, [Api(clock, 2, noise)] * 2, [controller] * 2)
    clock.run(20)
    assert (controller.limit, controller.peak) == (256, None)


def test_it_goes_past_its_start_while_that_pays_but_not_past_its_ceiling():
    clock, controller = Clock(), auto(most=400)
    Sweep(clock, [Api(clock, 1, 0.1)] * 2, [controller] * 2)
    clock.run(60)
    assert controller.limit == 400


def test_replies_stay_clear_of_the_time_out():
    def late(controller):
        replies = swept((10**9, 20, 1, 0.3), controller, 1500).replies
        return sum(latency > 20 for _, latency in replies) / len(replies)

    assert late(Fixed(64)) > 0.03
    assert late(auto(timeout=20)) < 0.005


def test_replies_that_are_slow_at_any_load_do_not_hold_it_down():
    clock, controller = Clock(), auto(timeout=20)
    Sweep(clock, [Api(clock, 10, 0.1)] * 2, [controller] * 2, tick=1)
    clock.run(2500)
    assert controller.limit > 32


def test_the_smaller_of_two_servers_sets_the_number():
    def rate(controllers):
        clock = Clock()
        sweep = Sweep(clock, [Gpu(clock, *MEDIUM), Gpu(clock, *SMALL)], controllers)
        clock.run(70)
        return sweep.rate(40, 70)

    assert rate([auto(), auto()]) >= 0.9 * max(rate([Fixed(n)] * 2) for n in (12, 17))


@pytest.mark.parametrize("queueing", [False, True])
def test_a_queue_in_the_metrics_ends_the_start(queueing):
    clock, controller = Clock(), auto()
    controller.queueing = queueing
    Sweep(clock, [Api(clock, 1, 0.1)] * 2, [controller] * 2)
    clock.run(8)
    assert (controller.limit < 40) == queueing


def test_waiting_for_a_rate_limit_is_not_taken_for_a_peak():
    controller = auto(most=8)
    for second in range(100):
        for _ in range(50):
            controller.replied(0.1)
        controller.grow(second, 50)
        controller.update(second, 8, throttled=True)
    assert controller.limit == 8


def watched(clock, gpu, controller):
    controller.polled(len(gpu.running), len(gpu.waiting))
    clock.at(clock.now + 2, lambda: watched(clock, gpu, controller))


@pytest.mark.parametrize("slots", [1, 4, 8])
def test_a_slow_servers_slots_are_read_from_its_queue(slots):
    def limit(metrics):
        clock, controller = Clock(), auto()
        gpu = Gpu(clock, 10**9, 5, 1, 0.1, slots)
        Sweep(clock, [gpu, gpu], [controller] * 2)
        if metrics:
            watched(clock, gpu, controller)
        clock.run(15)
        return controller.limit

    assert limit(metrics=True) == 2 * slots != limit(metrics=False)


def test_another_clients_queue_costs_only_our_share():
    controller = auto()
    for _ in range(5):
        controller.polled(running=100, queued=300)
    assert controller.limit == 4


@pytest.mark.parametrize("hardware", [SMALL, MEDIUM], ids=["small", "medium"])
def test_metrics_do_no_harm_where_the_cache_sets_the_peak(hardware):
    clock, controller = Clock(), auto()
    gpu = Gpu(clock, *hardware)
    sweep = Sweep(clock, [gpu, gpu], [controller] * 2)
    watched(clock, gpu, controller)
    clock.run(80)
    assert sweep.rate(40, 80) >= 0.95 * swept(hardware, auto(), 80).rate(40, 80)


def test_a_quick_server_whose_speed_wavers_is_kept_busy():
    def rate(controller):
        clock, draws = Clock(), random.Random(0)
        gpu = Gpu(clock, 10**9, 0.02, 0.012, 0)
        usual = gpu.step, gpu.each

        def waver():
            slowness = draws.lognormvariate(0, 0.25)
            gpu._catch_up()
            gpu.step, gpu.each = (slowness * time for time in usual)
            clock.at(clock.now + 0.3, waver)

        waver()
        sweep = Sweep(clock, [gpu, gpu], [controller] * 2, tick=0.02)
        clock.run(60)
        return sweep.rate(10, 60)

    assert rate(auto()) >= 0.9 * rate(Fixed(32))
