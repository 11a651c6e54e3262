import math

import numpy as np
import pytest

from support import native_models as models
from support.native import Instance

FALL = math.sqrt(2 / 9.81)
IMPACTS = [FALL * (1 + 2 * sum(0.7**k for k in range(1, n + 1))) for n in range(8)]


def with_event_mode(component, values=(), **options):
    fmu = Instance(component, event_mode=True, **options).start(values)
    fmu.handle_event(enter=False)
    return fmu


def test_a_ball_returns_early_once_at_each_impact():
    fmu = with_event_mode(models.Ball)
    for impact in IMPACTS:
        assert fmu.step(100)
        assert fmu.time == pytest.approx(impact, abs=1e-13)
        arriving = fmu["v"]
        fmu.handle_event()
        assert fmu["v"] == -0.7 * arriving > 0


@pytest.mark.parametrize("fmi", [2, 3])
def test_without_event_mode_the_first_event_of_a_step_is_published(fmi):
    fmu = Instance(models.Ball, fmi).start()
    first = np.ravel(fmu.trace([0.4, 1.6, 1.7], "cobond.event_time"))
    assert first == pytest.approx([-1e308, IMPACTS[0], -1e308], rel=1e-13)
    flight = 1.7 - IMPACTS[2]
    assert fmu["x"] == pytest.approx(9.81 * flight * (FALL * 0.7**3 - flight / 2), rel=1e-11)
    assert fmu["cobond.dissipated"] == pytest.approx(9.81 * (1 - 0.7**6), rel=1e-11)


@pytest.mark.parametrize("step", [0.01, 1000])
@pytest.mark.parametrize("floor", [0, 1000])
@pytest.mark.parametrize("e", [0, 0.01, 0.7, 0.99])
def test_a_ball_that_comes_to_rest_is_an_error_and_never_falls_through(e, floor, step):
    fmu = Instance(models.Ball).start({"e": e, "floor": floor, "x": floor + 1})
    with fmu.refuses("accumulate", "x < floor"):
        while True:
            fmu.step(fmu.time + step)
            assert fmu["x"] > floor - 1e-7
    assert fmu["time"] > FALL * (1 + e) / (1 - e) - 1e-3


def test_an_event_that_only_slows_the_motion_is_no_impact():
    assert Instance(models.Brake).start().trace([3], "x") == [pytest.approx([1.2])]


@pytest.mark.parametrize(
    "values", [{}, {"x": 0}, {"x": 293.151, "level": 293.15, "rate": 1e-3}], ids=str
)
def test_a_sliding_relay_is_an_error(values):
    fmu = Instance(models.Relay).start(values)
    with fmu.refuses("chatters", "x > level"):
        fmu.step(5)


def test_an_indicator_that_keeps_jumping_does_not_stall():
    curves = {"u": lambda t: 0.9 * (hash(t * 1e15) % 1009 > 500)}
    fmu = Instance(models.Comparator, curves=curves).start()
    assert fmu.trace([1, 2], "count") == [[0], [0]]
    assert len(fmu.asked) < 50_000


def test_chatter_is_an_error_under_early_return_too():
    fmu = with_event_mode(models.Relay)
    with fmu.refuses("chatters"):
        for _ in range(1000):
            fmu.step(5)
            fmu.handle_event()


@pytest.mark.parametrize("steps", [1, 7, 1000])
def test_brief_excursions_are_all_found(steps):
    fmu = Instance(models.Peaks).start()
    fmu.trace(np.linspace(0, 2 * math.pi, steps + 1)[1:])
    assert fmu["count"] == 100


def test_a_switch_is_crossed_although_its_old_branch_is_undefined_beyond():
    fmu = Instance(models.Tank).start()
    fmu.step(1)
    assert fmu["cobond.event_time"] == pytest.approx(2 * (1 - math.log(2)), rel=1e-7)
    assert fmu["x"] == pytest.approx(0, abs=1e-14)


def test_an_input_that_crosses_within_a_step_is_located():
    fmu = with_event_mode(models.Comparator, curves={"u": lambda t: t**2 / 2})
    assert fmu.step(10)
    assert (fmu.time, fmu["y"]) == (pytest.approx(math.sqrt(2), rel=1e-14), -1)
    fmu.handle_event()
    assert (fmu["y"], fmu["count"]) == (pytest.approx(1), 1)


def test_an_input_that_jumps_returns_at_the_start_of_the_step():
    fmu = with_event_mode(models.Comparator)
    fmu.set({"u": 2})
    assert fmu.step(1)
    assert (fmu.time, fmu["y"]) == (0, -1)
    fmu.handle_event()
    assert not fmu.step(1)
    assert (fmu["y"], fmu["count"]) == (2, 1)


def test_get_after_set_previews_the_switches_and_fires_nothing():
    fmu = Instance(models.Comparator, 2).start()
    fmu.set({"u": 2})
    assert (fmu["y"], fmu["count"]) == (2, 0)
    fmu.set({"u": 0})
    assert fmu.trace([1], "y", "count") == [[-1, 0]]
    fmu.set({"u": 2})
    assert fmu.trace([2], "y", "count", "cobond.event_time") == [[2, 1, 1]]


def test_a_condition_that_holds_at_the_start_fires_nothing():
    assert Instance(models.Comparator).start({"u": 2}).trace([1], "y", "count") == [[2, 0]]


def test_clocks_tick_on_time_and_never_on_entry():
    fmu = with_event_mode(models.Sampler, {"u": 5})
    assert (fmu["ticks"], fmu["held"]) == (1, 5)
    assert not fmu.step(0.05)
    assert (fmu.handle_event(), fmu["ticks"]) == (0.1, 1)
    assert fmu.fmu.doStep(0.05, 0.05)[:3] == (True, False, False)
    fmu.time = 0.1
    assert fmu["ticks"] == 1
    stops = []
    while len(stops) < 3:
        fmu.handle_event()
        assert fmu.step(1)
        stops.append(fmu.time)
    assert stops == [0.2, 0.25, 3 * 0.1]


@pytest.mark.parametrize("options", [{"fmi": 2}, {"event_mode": True, "early_return": False}])
@pytest.mark.parametrize("start", [0, 1e5])
def test_ticks_on_the_ends_of_steps_are_made_once_each(start, options):
    fmu = Instance(models.Sampler, **options).start({"on_at": start + 0.25}, time=start)
    assert fmu["ticks"] == 1
    if "event_mode" in options:
        fmu.handle_event(enter=False)
    ticks = fmu.trace([start + n / 10 for n in range(1, 301)], "ticks")
    assert np.ravel(ticks).tolist() == list(range(2, 302))
    assert fmu["x"] == pytest.approx(29.75)
    assert fmu["cobond.next_event_time"] == pytest.approx(start + 30.1, rel=1e-15)


def test_a_new_period_makes_up_for_no_past_tick():
    fmu = Instance(models.Sampler).start({"period": 10})
    fmu.step(5.5)
    fmu.set({"period": 1})
    assert fmu.trace([5.9, 7], "ticks") == [[1], [3]]


def test_a_period_of_zero_is_an_error():
    fmu = Instance(models.Sampler)
    with fmu.refuses("sampling period"):
        fmu.start({"period": 0})
