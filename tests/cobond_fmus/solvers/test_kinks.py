"""Every solver, ours or an importer's, meets the narrow features that a model declares."""

import math

import fmpy
import pytest
from fmpy.fmi1 import FMICallException

import cobond
from cobond.analysis.reference.integrator import ReferenceIntegrator
from cobond_fmus.export.python.source import python_source
from cobond_fmus.language import model_of
from cobond_fmus.solvers import Failure
from cobond_fmus.solvers.equations import Equations
from cobond_fmus.solvers.integrator import Integrator
from cobond_fmus.solvers.program import Program
from support import kinked
from support.kinked import STOP
from support.native import Instance, built


def native(component, stop, tolerance=1e-8, **values):
    """The variables at `stop`, reached in one communication step, and the solver's work."""
    curves = {"u": lambda t: 0} if hasattr(component, "u") else {}
    fmu = Instance(component, curves=curves).start(values, tolerance=tolerance)
    try:
        fmu.step(stop)
    except FMICallException:
        raise Failure(fmu.log[-1]) from None
    return fmu, len(fmu.asked) / 6


def python(component, stop, tolerance=1e-8, *, is_reference=False, **values):
    model = model_of(component).with_starts(values)
    inputs = [0.0] * len(model.inputs)
    equations = Equations(Program(python_source(model), "<test>"), lambda t: inputs)
    y = equations.begin(0.0, equations.start_values())
    solver = ReferenceIntegrator(0, stop, y, 1e-12) if is_reference else Integrator(0, y, tolerance)
    solver.advance(equations, stop)
    found = [*solver.y, *equations.call("outputs", stop, solver.y, equations.knowns)]
    names = [variable.name for variable in (*model.states, *model.outputs)]
    return dict(zip(names, found, strict=False)), solver.steps


def reference(component, stop, **values):
    return python(component, stop, is_reference=True, **values)


every_solver = pytest.mark.parametrize("solve", [native, python, reference])


@every_solver
@pytest.mark.parametrize("component", kinked.PULSES)
def test_a_narrow_pulse_is_integrated(component, solve):
    assert solve(component, STOP)[0]["q"] == pytest.approx(component.exact, rel=1e-6)


@pytest.mark.parametrize("fmi", [2, 3])
@pytest.mark.parametrize("component", [kinked.TimeTable, kinked.StateTable, kinked.Clips])
def test_model_exchange_stops_an_importers_solver_at_a_pulse(component, fmi):
    options = {"output_interval": STOP / 4, "relative_tolerance": 1e-8, "validate": True}
    rows = fmpy.simulate_fmu(
        built(component, fmi), fmi_type="ModelExchange", stop_time=STOP, **options
    )
    assert rows["q"][-1] == pytest.approx(component.exact, rel=1e-5)


def test_a_kink_is_no_event_of_a_co_simulation_but_its_time_is_announced():
    fmu = Instance(kinked.BackwardTable, event_mode=True).start()
    assert fmu.handle_event(enter=False) is None
    assert fmu["cobond.next_kink_time"] == pytest.approx(1448.95)
    assert not fmu.step(fmu["cobond.next_kink_time"])
    assert fmu["cobond.next_kink_time"] == pytest.approx(1449)
    assert not fmu.step(STOP)
    assert (fmu["time"], fmu["cobond.next_kink_time"]) == (STOP, 1e308)


def test_a_python_fmu_announces_its_next_kink():
    fmu = built(kinked.TimeTable, 3, "python")
    names = ["q", "cobond.next_kink_time"]
    rows = fmpy.simulate_fmu(fmu, stop_time=202, output_interval=101, output=names)
    assert rows["q"] == pytest.approx([0, 47.5, 100])
    assert rows["cobond.next_kink_time"] == pytest.approx([100, 102, 3600])


@pytest.mark.parametrize(("fmi", "backend"), [(3, "native"), (2, "native"), (3, "python")])
def test_the_master_passes_a_pulse_in_time_on_to_another_fmu(fmi, backend):
    parts = {"source": built(kinked.PulseSource, fmi, backend), "area": built(kinked.Area)}
    scenario = {
        "experiment": {"stop_time": STOP},
        "components": {name: {"fmu": str(fmu)} for name, fmu in parts.items()},
        "connections": {"signals": [["source.y", "area.u"]]},
    }
    assert cobond.run(scenario, tolerance=1e-6)["area.q"][-1] == pytest.approx(1, abs=1e-6)


@every_solver
@pytest.mark.parametrize("component", kinked.RESTING)
def test_resting_on_a_limit_is_cheap(component, solve):
    values, steps = solve(component, STOP)
    assert values["q"] == pytest.approx(component.exact, rel=1e-6)
    assert steps < (3000 if solve is reference else 600)


@pytest.mark.parametrize("solve", [native, python])
def test_settling_on_a_limit_is_cheap_however_the_steps_fall(solve):
    tolerances = [1e-8 * (1 + n / 100) for n in range(1, 9)]
    assert max(solve(kinked.SettlesOnALimit, STOP, each)[1] for each in tolerances) < 600


@pytest.mark.parametrize("solve", [native, python])
@pytest.mark.parametrize("tolerance", [1e-7, 1e-10, 1e-14])
@pytest.mark.parametrize(
    "values", [{}, {"push": 0.5}, {"push": -0.95}, {"belt": 0.3}, {"push": 0.5, "v": 0.0}], ids=str
)
def test_sign_friction_sticks_or_is_named(values, tolerance, solve):
    try:
        outcome = solve(kinked.Friction, 3.0, tolerance, **values)[0]["v"]
    except Failure as failure:
        outcome = str(failure)
    if isinstance(outcome, str):
        assert "chatters" in outcome
        assert "sign(" in outcome
    else:
        assert outcome == pytest.approx(values.get("belt", 0), abs=1e-4)


@every_solver
def test_a_sign_that_does_not_slide_is_followed(solve):
    assert solve(kinked.Relay, 20 * 4 * math.sqrt(2))[0]["x"] == pytest.approx(1, abs=1e-4)


@every_solver
def test_all_solvers_find_roots_far_from_the_guess(solve):
    values, x = solve(kinked.Roots, 1.0)[0], math.exp(-1)
    found = [values[name] for name in ("far", "farther", "below")]
    assert found == pytest.approx([500 + math.exp(x), 2e5 + x**2, -40 - math.exp(x)], rel=1e-8)
    assert values["small"] == pytest.approx(math.log(2 + x) / 1e5, rel=1e-5)


@every_solver
def test_no_solver_lets_a_minimum_hide_what_is_undefined(solve):
    with pytest.raises((Failure, ValueError)):
        solve(kinked.Undefined, 1.0)
