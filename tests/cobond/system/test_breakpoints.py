import math
import random
import subprocess
import sys

import numpy as np
import pytest
from scipy.optimize import brentq

from cobond.system import breakpoints
from cobond.system.breakpoints import next_breakpoint
from cobond.system.sources import Formula, Table


def postfix(text):
    words = {"t": ("time", 0), "pi": ("number", math.pi)}
    code = [
        words.get(word) or ((word, 0) if word[0].isalpha() else ("number", float(word)))
        for word in text.split()
    ]
    return Formula(text, tuple(code))


def table(times, values, **options):
    return Table("table", np.array(times, float), np.array(values, float), **options)


def all_of(source, after, until):
    """Going on from a breakpoint must find what a fresh search from its time does."""
    found, last = [], after
    while point := next_breakpoint(source, last, until):
        assert point.before <= point.time <= point.after
        fresh = next_breakpoint(source, after, until)
        assert (fresh.time, fresh.jumps) == (pytest.approx(point.time, abs=1e-14), point.jumps)
        found.append(point)
        last, after = point, point.time
    assert next_breakpoint(source, after, until) is None
    return found


@pytest.mark.parametrize(
    ("text", "times", "jumps"),
    [
        ("1 t less", [1.0], True),
        ("1 t less_equal", [1.0], True),
        ("t 0.3 subtract sign", [0.3], True),
        ("t 0.7 subtract abs", [0.7], False),
        ("t 0.7 subtract 2 power sqrt", [0.7], False),
        ("t 3 multiply 0.3 max 0.9 min", [0.1, 0.3], False),
        ("t 100.1 add 1 modulo 0.5 less", [0.4, 0.9, 1.4, 1.9], True),
        ("t 0.4 divide floor", [0.4, 0.8, 1.2, 1.6, 2.0], True),
        ("1.5 t less t 1.500000000001 less and", [1.5, 1.500000000001], True),
        ("t 1.25 subtract abs 1e-9 less", [1.249999999, 1.250000001], True),
        ("t 0.9999 multiply 0.0001 add t less", [1.0], True),
        ("1 t less t 1 subtract sqrt 0 where", [1.0], False),
        ("t 0.5 less t 0.75 subtract abs 7 where", [0.5], True),
        ("t pi multiply sin asin", [0.5, 1.5], False),
        ("t pi multiply tan atan", [0.5, 1.5], True),
        ("t pi multiply sin t pi multiply cos atan2", [1.0], True),
        ("t 0.5 subtract abs t 3 subtract sqrt min", [0.5], False),
        ("t 3 subtract sqrt t 1 add and", [], False),
        ("t 1 equal", [], False),
        ("t t min", [], False),
        ("t sin 2 add abs", [], False),
    ],
)
def test_a_formula_breaks_at_the_round_times_that_were_meant(text, times, jumps):
    found = all_of(postfix(text), 0.0, 2.0)
    assert [point.time for point in found] == times
    assert all(point.jumps == jumps for point in found)


def test_a_step_at_zero_is_found_only_from_before_zero():
    step = postfix("0 t less")
    assert next_breakpoint(step, 0.0, 1.0) is None
    point = next_breakpoint(step, math.nextafter(0.0, -1.0), 1.0)
    assert (point.time, step(point.before), step(point.after)) == (0.0, 0.0, 1.0)


def test_every_edge_of_a_late_pulse_train_has_its_two_sides():
    train = postfix("t 0.001 modulo 0.00025 less")
    found = all_of(train, 1e5, 1e5 + 0.05)
    edges = [round(1e5 + k * 1e-3 + shift, 5) for k in range(50) for shift in (0.00025, 0.001)]
    assert [point.time for point in found] == edges
    assert [(train(p.before), train(p.after)) for p in found] == [(1, 0), (0, 1)] * 50


def test_every_edge_of_a_modulated_triangle_carrier_is_found():
    def gap(t):
        return abs(1000 * t % 1 - 0.5) - 0.25 - 0.24 * math.sin(300 * t)

    carrier = "t 1000 multiply 1 modulo 0.5 subtract abs"
    found = all_of(postfix(f"{carrier} t 300 multiply sin 0.24 multiply 0.25 add less"), 0.0, 0.03)
    edges = [brentq(gap, k / 2000, (k + 1) / 2000, xtol=1e-17) for k in range(60)]
    assert [point.time for point in found] == pytest.approx(edges, abs=1e-15)


def test_narrow_crests_of_a_sine_are_all_found():
    level = 1 - 1e-10
    found = all_of(postfix(f"{level!r} t sin less"), 0.0, 100.0)
    crests = np.pi / 2 + 2 * np.pi * np.arange(16)
    expected = np.add.outer(crests, [-math.acos(level), math.acos(level)]).ravel()
    assert [point.time for point in found] == pytest.approx(expected, abs=1e-10)


def test_random_formulas_never_jump_between_their_breakpoints():
    rng = random.Random(1)

    def term(depth):
        if depth == 0:
            return f"t {rng.uniform(0.3, 3)} multiply {rng.uniform(-2, 2)} add"
        if rng.random() < 0.5:
            return f"{term(depth - 1)} {rng.choice(['sin', 'cos', 'tanh', 'abs', 'floor', 'atan'])}"
        operation = rng.choice(["add", "subtract", "multiply", "min", "max", "less"])
        return f"{term(depth - 1)} {term(depth - 1)} {operation}"

    grid, changes = np.linspace(0, 3, 601), 0
    for _ in range(40):
        formula = postfix(f"{term(2)} {term(2)} less")
        times = [point.time for point in all_of(formula, 0.0, 3.0)]
        for row in np.flatnonzero(np.diff([formula(time) for time in grid])):
            changes += 1
            assert any(grid[row] <= time <= grid[row + 1] for time in times), formula.text
    assert changes > 20


@pytest.mark.parametrize(
    ("text", "limit"), [("t sin t exp multiply", 0), ("t sin t sin subtract abs", 12_000)]
)
def test_the_work_is_bounded(text, limit, monkeypatch):
    calls = []
    enclose = breakpoints.enclose
    monkeypatch.setattr(breakpoints, "enclose", lambda *a: calls.append(a) or enclose(*a))
    assert next_breakpoint(postfix(text), 0.0, 100.0) is None
    assert len(calls) <= limit


def test_an_edge_takes_few_bounds_and_edges_that_do_not_act_take_none(monkeypatch):
    calls = []
    enclose = breakpoints.enclose
    monkeypatch.setattr(breakpoints, "enclose", lambda *a: calls.append(a) or enclose(*a))
    train = postfix("t 0.001 modulo 0.0004 less 50 t less multiply")
    point = next_breakpoint(train, 0.0, 100.0)
    assert (point.time, len(calls) < 200) == (50.0, True)
    calls.clear()
    for _ in range(100):
        point = next_breakpoint(train, point, 100.0)
    assert (point.time, len(calls) <= 400) == (50.05, True)


@pytest.mark.parametrize(
    "source",
    [
        postfix("t 4 modulo 1 subtract abs"),
        table([0, 1, 4], [1, 0, 3], repeats=True),
        table([0, 1, 4, 4, 5], [1, 0, 3, 1, 0]),
    ],
)
def test_kinks_can_be_passed_over(source):
    assert next_breakpoint(source, 0.5, 9.0).time == 1
    assert next_breakpoint(source, 0.5, 9.0, jumps_only=True).time == 4
    assert next_breakpoint(source, 0.5, 3.0, jumps_only=True) is None


def test_a_table_breaks_where_it_jumps_or_bends_but_not_along_a_line():
    source = table([0, 0.1, 0.2, 0.3, 1, 1, 2, 3], [0, 0.3, 0.6, 0.9, 0.9, 5, 5, 5])
    found = all_of(source, -1.0, 9.0)
    assert [(p.time, p.jumps) for p in found] == [(0, False), (0.3, False), (1, True)]
    assert (source(found[-1].before), source(found[-1].after)) == (0.9, 5)


def test_a_held_table_breaks_where_its_value_changes():
    found = all_of(table([0, 1, 2, 3], [1, 1, 4, 2], held=True), -1.0, 9.0)
    assert [(p.time, p.jumps) for p in found] == [(2, True), (3, True)]


def test_a_repeating_table_breaks_in_every_period():
    source = table([0.1, 0.2, 0.4], [1, 0, 0], held=True, repeats=True)
    found = all_of(source, -0.25, 299.75)
    expected = [round(0.3 * k + shift, 1) for k in range(-1, 999) for shift in (0.1, 0.2)]
    assert [point.time for point in found] == expected
    assert [(source(p.before), source(p.after)) for p in found] == [(0, 1), (1, 0)] * 1000
    assert next_breakpoint(table([0, 1], [2, 2], repeats=True), 0.0, 1e9) is None


def test_breakpoints_need_no_scipy():
    script = "import sys, cobond.system.breakpoints; sys.exit('scipy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0
