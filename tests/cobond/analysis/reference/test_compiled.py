"""The compiled reference on its own, so that falling back to SciPy hides no fault."""

import math
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

import cobond
from cobond.analysis.reference import compiled
from cobond.analysis.reference.compiled import Unsolved, solve_compiled
from cobond.analysis.reference.flattening import Flattening
from cobond.analysis.reference.monolithic import solve_reference
from cobond.scenario.build import build_system
from cobond.system import Column, Signal
from cobond_fmus.export.cache import cached_fmus
from cobond_fmus.export.compiler import find_compiler
from cobond_fmus.recipe import Recipe
from support import hybrid, kinked
from support.optional import need

KINKED = (kinked.TimeTable, kinked.StateTable, kinked.StiffTable, kinked.Signs, kinked.Crests)
KINKED += (kinked.RoundingOnALimit,)
OTHERS = (hybrid.Crests, hybrid.Noise, hybrid.Blowup, hybrid.Sticking, kinked.Roots)


@pytest.fixture(autouse=True, scope="module")
def _compiler():
    need(find_compiler(), "the compiled reference needs a C compiler")


@pytest.fixture(scope="module")
def solve():
    """Solves a lone component. Only its recipe is read, so any FMU can stand in for its own."""
    mass = build_system({"experiment": {"stop_time": 1e4}, "components": {"it": {"model": "Mass"}}})

    def system(component):
        recipe = Recipe(f"{sys.modules[component.__module__].__file__}:{component.__name__}")
        return replace(mass, members=(replace(mass.members[0], recipe=recipe),))

    def last_value(component, name, stop):
        lone = replace(system(component), columns=(Column(name, Signal("it", name)),))
        rows, events = solve_compiled(lone, np.array([stop]))
        return rows.item(), events

    # One process builds them all.
    cached_fmus([Flattening(system(c)).assembly("reference") for c in KINKED + OTHERS], "native")
    return last_value


@pytest.mark.parametrize("component", KINKED)
def test_a_narrow_pulse_is_integrated_and_its_kinks_are_no_events(solve, component):
    area, events = solve(component, "q", kinked.STOP)
    assert area == pytest.approx(component.exact, rel=1e-10)
    assert not len(events)


def test_crossings_that_are_reversed_within_a_step_are_found(solve):
    count, events = solve(hybrid.Crests, "count", 200.0)
    assert count == 637
    assert events == pytest.approx((math.asin(0.999) + 2 * np.pi * np.arange(637)) / 20, abs=1e-11)


def test_a_rate_that_is_all_rounding_does_not_stall_it(solve):
    assert solve(hybrid.Noise, "nothing", 4.0)[0] == pytest.approx(0, abs=1e-14)


def test_a_root_far_from_its_guess_is_found(solve):
    assert solve(kinked.Roots, "far", 1.0)[0] == pytest.approx(500 + math.exp(1 / math.e), 1e-13)


@pytest.mark.parametrize(
    ("component", "name", "time"), [(hybrid.Blowup, "x", 1), (hybrid.Sticking, "v", 2)]
)
def test_it_gives_up_where_the_solution_ends(solve, component, name, time):
    with pytest.raises(Unsolved, match=f"past t = {time} s"):
        solve(component, name, 4.0)


def test_scipy_takes_over_where_fmpy_has_no_cvode(monkeypatch):
    system = build_system("motor_cart")
    expected = solve_compiled(system, np.array([0.5]))[0]
    monkeypatch.setattr(compiled, "PLATFORM", "aarch64-linux")
    monkeypatch.setattr(compiled, "_cvode", compiled._cvode.__wrapped__)
    with pytest.raises(Unsolved, match="sundials"):
        solve_compiled(system, np.array([0.5]))
    assert solve_reference(system, [0.5]) == pytest.approx(expected, rel=1e-9)


def test_it_follows_edits_and_parameters_and_is_warm_without_sympy_or_scipy(tmp_path):
    (tmp_path / "decay.py").write_text(
        "from cobond_fmus import Component, Parameter, State, der\n"
        "from factor import FACTOR\n"
        "class Decay(Component):\n"
        "    x, rate = State(1.0), Parameter(1.0)\n"
        "    equations = (der(x) == -FACTOR * rate * x,)\n"
    )
    keys = {
        "experiment": {"stop_time": 1},
        "components": {"it": {"model": f"{tmp_path}/decay.py:Decay"}},
    }
    for factor in (1, 2):
        (tmp_path / "factor.py").write_text(f"FACTOR = {factor}")
        found = cobond.compare(keys, protected=True).expected["it.x"][-1]
        assert found == pytest.approx(math.exp(-factor), rel=1e-11)
    script = (
        f"import sys, cobond; found = cobond.compare({keys}, set={{'it.rate': 3}}); "
        "print(found.expected['it.x'][-1], *{'sympy', 'scipy'} & set(sys.modules))"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True)
    assert float(done.stdout) == pytest.approx(math.exp(-6), rel=1e-10)
