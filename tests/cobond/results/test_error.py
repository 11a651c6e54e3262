import math
import tracemalloc

import numpy as np
import pytest

from cobond.results import jumps
from cobond.results.error import deviation, first_excess
from cobond.results.jumps import UNKNOWN, EventTimes

T = np.linspace(0, 10, 501)
TICKS = T[1:].tolist()
SHAPES = {
    "relay": lambda at: 1.0 * (at <= T),
    "impact": lambda at: np.where(at <= T, 0.8 * at - (T - at), -T),
    "switched": lambda at: np.sin(T) * (at <= T),
}


def at(*times, **keys):
    return EventTimes(np.sort(np.array(times, float)), **keys)


def error(values, reference, events=UNKNOWN, reference_events=UNKNOWN):
    """Also holds `first_excess` to the same figure."""
    keys = {"events": events, "reference_events": reference_events}
    found = deviation(T, values, reference, **keys).error
    assert first_excess(T, values, reference, 1.001 * found, **keys) is None
    assert not found or first_excess(T, values, reference, 0.999 * found, **keys) is not None
    return found


def pulse(start, end):
    return 1.0 * ((start <= T) & (end > T))


@pytest.fixture(autouse=True, params=[2**16, 7])
def _block_size(request, monkeypatch):
    monkeypatch.setattr(jumps, "_ROWS_PER_BLOCK", request.param)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("ticks", [[], TICKS])
@pytest.mark.parametrize(
    ("ours", "theirs"), [(5 + 1e-9, 5), (5 - 1e-9, 5 + 1e-9), (4.985, 5.001), (5.233, 4.991)]
)
def test_a_jump_counts_by_its_shift(shape, ticks, ours, theirs):
    values, reference = SHAPES[shape](ours), SHAPES[shape](theirs)
    elsewhere = abs(values - reference)[(min(ours, theirs) > T) | (max(ours, theirs) <= T)].max()
    expected = max(abs(ours - theirs) / 10, elsewhere / np.ptp(reference))
    found = error(values, reference, at(ours, *ticks), at(theirs, *ticks))
    assert found == pytest.approx(expected, rel=1e-3)


def test_the_deviation_says_how_late_the_jump_is():
    found = deviation(
        T, pulse(4.99, 11), pulse(5.03, 11), events=at(4.99), reference_events=at(5.03)
    )
    assert (found.shift, found.time) == pytest.approx((-0.04, 5))


@pytest.mark.parametrize("shape", ["relay", "switched"])
@pytest.mark.parametrize("rows", [1, 3, 20])
def test_without_events_the_shift_is_counted_in_rows(shape, rows):
    found = error(SHAPES[shape](4.51 + 0.02 * rows), SHAPES[shape](4.51))
    assert found == pytest.approx(rows / 500)


@pytest.mark.parametrize(
    ("ours", "theirs", "late", "shift"),
    [
        (at(5 + 1e-9), UNKNOWN, True, 1e-9),
        (at(5 - 1e-9), UNKNOWN, False, 1e-9),
        (at(*TICKS), UNKNOWN, False, 0.02),
        (at(*TICKS), at(*TICKS), True, 0.02),
        (at(5, step=0.005), at(5), True, 0.005),
    ],
)
def test_a_row_on_an_event_costs_what_is_known_of_the_shift(ours, theirs, late, shift):
    curves = pulse(5.01, 11), pulse(4.99, 11)
    found = error(*curves[:: 1 if late else -1], ours, theirs)
    assert found == pytest.approx(shift / 10, rel=1e-3)


def test_a_jump_just_before_the_stop_time_may_be_shifted_past_it():
    assert error(pulse(10, 11), 0 * T, at(10 - 1e-9), at()) == pytest.approx(1e-10, rel=1e-3)
    assert error(0 * T, pulse(9.95, 11), at(), at(9.95)) == pytest.approx(0.005)
    assert error(pulse(9.5, 11), 0 * T, at(9.5), at()) == 1


@pytest.mark.parametrize("known", [False, True])
def test_wrong_heights_and_pulses_are_not_excused(known):
    def events(*times):
        return at(*times, *TICKS) if known else UNKNOWN

    step, train = pulse(4.99, 11), 1.0 * (T % 0.2 > 0.11)
    assert error(1.1 * pulse(5.01, 11), step, events(5.01), events(4.99)) == pytest.approx(0.1)
    overshoot = pulse(4.95, 11) + 0.1 * pulse(4.95, 4.97)
    assert error(overshoot, step, events(4.95), events(4.99)) == pytest.approx(0.1)
    for width in (0.001, 0.1):
        extra = step + pulse(3, 3 + width)
        assert error(extra, step, events(3, 3 + width, 4.99), events(4.99)) == 1
        assert error(step, extra, events(4.99), events(3, 3 + width, 4.99)) == 1
    assert error(train * (1 - pulse(5.05, 5.25)), train, events(), events()) == 1


@pytest.mark.parametrize("events", [UNKNOWN, at(), at(*TICKS)])
@pytest.mark.parametrize(
    "curve",
    [
        lambda late: np.sin(3 * T * (1 - late / 10)),
        lambda late: np.sin(70 * (T - late)),
        lambda late: np.tanh(40 * (T - 5 - late)),
        lambda late: np.exp(-((50 * (T - 5 - late)) ** 2)),
    ],
)
@pytest.mark.parametrize("late", [1e-6, 0.005, 0.02, 0.1])
def test_smooth_signals_count_by_their_values(events, curve, late):
    plain = abs(curve(late) - curve(0)).max() / np.ptp(curve(0))
    assert error(curve(late), curve(0), events, events) == pytest.approx(plain, rel=0.01)


def test_a_front_between_two_rows_is_no_jump_if_there_is_no_event():
    assert error(np.tanh(1e4 * (T - 5.01)), np.tanh(1e4 * (T - 4.99)), at(), at()) == 1


def test_events_show_a_jump_that_is_small_or_fades_at_once():
    for shape in (lambda t: T + 1e-3 * (t <= T), lambda t: np.exp(-300 * abs(T - t)) * (t <= T)):
        assert error(shape(5 + 1e-9), shape(5), at(5 + 1e-9), at(5)) < 1e-9


def test_a_clock_that_is_late_in_every_row_excuses_only_what_it_holds():
    late, held = at(*(T + 1e-9)), np.sin(T)
    assert error(np.append(0, held[:-1]), held, late, at(*T)) == pytest.approx(1e-10, rel=1e-3)
    assert error(held + 0.002, held, late, at(*T)) == pytest.approx(1e-3, rel=1e-3)


def test_the_first_excess_passes_over_a_shifted_jump():
    values = pulse(2.01, 11) + 0.1 * pulse(7, 11)
    assert first_excess(T, values, pulse(1.99, 11), 0.01) == 7
    assert first_excess(T, values, pulse(1.99, 11), 0.001) == 2
    values[300] = math.nan
    assert first_excess(T, values, pulse(1.99, 11), 0.01) == 6
    assert first_excess(T, pulse(1.99, 11), values, 0.01) == 6


def test_memory_does_not_grow_with_the_rows(monkeypatch):
    monkeypatch.setattr(jumps, "_ROWS_PER_BLOCK", 2**12)
    times = np.linspace(0, 1, 2_000_001)
    values, reference = 1.0 * (times > 0.6), 1.0 * (times > 0.4)
    tracemalloc.start()
    found = deviation(times, values, reference).error, first_excess(times, values, reference, 0.3)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found == (pytest.approx(0.2), None)
    assert peak < 1e6
