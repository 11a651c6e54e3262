import math
from dataclasses import replace

import numpy as np
import pytest
import sympy
from scipy.integrate import RK45, quad
from scipy.special import lambertw

from cobond_fmus import library
from cobond_fmus.export.python.source import python_source
from cobond_fmus.language import model_of
from cobond_fmus.language.model import Assignment
from cobond_fmus.solvers import Failure
from cobond_fmus.solvers.equations import Equations
from cobond_fmus.solvers.integrator import Integrator
from cobond_fmus.solvers.program import Program
from cobond_fmus.solvers.rk45 import dense_output, rk45_step
from support import hybrid


def equations_of(model, inputs=lambda t: (), **values):
    def valued(variables):
        return tuple(replace(v, start=values.get(v.name, v.start)) for v in variables)

    model = replace(model, parameters=valued(model.parameters), states=valued(model.states))
    return Equations(Program(python_source(model), "<test>"), inputs)


def solve(component, end, *, start=0.0, steps=1, high_order=False, **options):
    equations = equations_of(model_of(component), **options)
    y = equations.begin(start, equations.start_values())
    integrator = Integrator(start, y, 1e-12 if high_order else 1e-9, high_order=high_order)
    integrator.events = []
    for time in np.linspace(start, end, steps + 1)[1:].tolist():
        integrator.advance(equations, time)
        integrator.events.append(integrator.first_event)
    return integrator, equations


both_orders = pytest.mark.parametrize("high_order", [False, True])


@pytest.mark.parametrize("size", [1e-10, 1.0, 1e7])
def test_accuracy_does_not_depend_on_scale(size):
    integrator, _ = solve(hybrid.Tracker, 5.0, size=size)
    assert integrator.y[0] == pytest.approx(size * math.sin(5), rel=1e-8, abs=0)
    assert integrator.steps < 200


@both_orders
@pytest.mark.parametrize("start", [0.0, 1e5])
def test_states_leave_zero_as_high_powers_of_time(start, high_order):
    options = {"inputs": lambda t: [1e-9 * (t - start) ** 4], "high_order": high_order}
    integrator, _ = solve(hybrid.Chain, start + 2, start=start, **options)
    assert integrator.y[3] == pytest.approx(1e-9 * 2**8 / 1680, rel=1e-7, abs=0)
    assert integrator.steps < 3000


@pytest.mark.parametrize("steps", [30, 100, 1000])
def test_short_communication_steps_hold_the_tolerance_as_the_input_grows(steps):
    integrator, _ = solve(
        hybrid.Chain, 4.0, steps=steps, inputs=lambda t: [1 + math.cos(40 * t) * t**4 / 256]
    )
    exact = 4 + quad(lambda t: t**4 / 256, 0, 4, weight="cos", wvar=40)[0]
    assert integrator.y[0] == pytest.approx(exact, rel=1e-8)


def test_a_state_that_wakes_late_is_still_controlled():
    integrator, _ = solve(hybrid.Chain, 10.0, inputs=lambda t: [math.sin(9 * max(t - 7, 0)) ** 3])
    exact = (2 / 3 - math.cos(27) + math.cos(27) ** 3 / 3) / 9
    assert integrator.y[0] == pytest.approx(exact, rel=1e-7)


@both_orders
def test_a_rate_of_pure_rounding_noise_does_not_stall_the_solver(high_order):
    integrator, _ = solve(hybrid.Noise, 50.0, high_order=high_order)
    assert integrator.y == pytest.approx([50, 0], abs=1e-12)
    assert integrator.steps < 1000


@both_orders
@pytest.mark.parametrize("rate", [1e4, 1e9])
def test_a_stiff_model_gets_the_implicit_solver_without_asking(rate, high_order):
    integrator, _ = solve(hybrid.Tracker, 10.0, steps=10, rate=rate, high_order=high_order)
    assert integrator.y[0] == pytest.approx(math.sin(10), abs=1e-9 if high_order else 1e-6)
    assert integrator.stiff
    assert integrator.steps < 3000


def test_robertsons_reaction_reaches_its_published_values():
    integrator, _ = solve(hybrid.Robertson, 40.0, high_order=True)
    assert integrator.y == pytest.approx([0.7158270687, 9.185534765e-6, 0.2841637457], rel=1e-9)


def test_impacts_match_the_closed_form_and_their_losses_are_metered():
    integrator, equations = solve(hybrid.Ball, 2.1, steps=21)
    times = [time for time in integrator.events if not math.isnan(time)]
    assert times == pytest.approx(hybrid.impact_times(5), abs=1e-12)
    (stored,) = equations.call("energies", 2.1, integrator.y, equations.knowns)
    assert (stored, integrator.y[2]) == pytest.approx([9.81 * 0.7**10, 9.81 * (1 - 0.7**10)])


@both_orders
@pytest.mark.parametrize(("e", "floor"), [(0.7, 0), (0.7, -50), (0.01, 0), (0, 0), (0.9, 0.5)])
def test_a_ball_that_comes_to_rest_fails_rather_than_fall_through(e, floor, high_order):
    with pytest.raises(Failure, match=r"(accumulate|chatter).*x < floor"):
        solve(hybrid.Ball, 30.0, e=e, floor=floor, high_order=high_order)


@pytest.mark.parametrize("steps", [1, 7, 500])
def test_brief_crossings_within_a_long_step_are_all_seen(steps):
    _, equations = solve(hybrid.Crests, 10.0, steps=steps)
    assert equations.knowns[0] == math.ceil((200 - math.pi / 2) / math.tau)


def test_a_step_on_lists_has_the_course_of_scipys():
    def rates(time, y):
        return [y[1], math.cos(time) - y[0] ** 3]

    solver = RK45(rates, 0.0, [1.0, 0.5], 0.3, first_step=0.3, atol=1.0)
    solver.step()
    last, stages, _ = rk45_step(rates, 0.0, [1.0, 0.5], rates(0.0, [1.0, 0.5]), 0.3)
    course = dense_output(np.array([1.0, 0.5]), np.array(last), stages, 0.3)
    for time in (0.0, 0.07, 0.2, 0.3):
        assert course(time) == pytest.approx(solver.dense_output()(time), abs=1e-15)


def test_a_sliding_switch_ends_in_an_error():
    with pytest.raises(Failure, match=r"chatter at t = 0\.5.*x > 300"):
        solve(hybrid.Sliding, 2.0)


@both_orders
def test_friction_that_sticks_ends_in_an_error(high_order):
    with pytest.raises(Failure, match=r"chatters at t = 2"):
        solve(hybrid.Sticking, 3.0, steps=300, high_order=high_order)


def test_unbounded_growth_ends_in_an_error():
    with pytest.raises(Failure, match=r"cannot get past t = (1 |1\.0000000|0\.9999999)"):
        solve(hybrid.Blowup, 2.0)


def test_an_implicit_equation_is_solved_and_differentiated():
    integrator, equations = solve(hybrid.Lambert, 2.0)
    w1, w3 = lambertw(1).real, lambertw(3).real
    assert integrator.y[1] == pytest.approx(3 * (w3 - 1 + 1 / w3) - (w1 - 1 + 1 / w1), rel=1e-8)
    assert equations.jacobian(2.0, integrator.y)[1, 0] == pytest.approx(w3 / 3 / (1 + w3), 1e-12)


def test_an_implicit_equation_without_a_solution_names_its_unknown():
    equations = equations_of(model_of(hybrid.Lambert), x=-1.0)
    with pytest.raises(Failure, match="No solution was found for w"):
        Integrator(0.0, equations.start_values(), 1e-8).advance(equations, 1.0)


@pytest.mark.parametrize("name", sorted(library.NAMES))
def test_jacobians_agree_with_differences(name):
    model = model_of(getattr(library, name))
    rng = np.random.default_rng(3)
    inputs = [v.start + rng.uniform(0.1, 1) for v in model.inputs]
    equations = equations_of(model, lambda t: inputs)
    y = equations.start_values() + rng.uniform(0.1, 1, len(equations.start_values()))
    y = equations.begin(0.3, y)
    exact = equations.differentiate("outputs", 0.3, y)
    for column, (values, n) in enumerate((v, n) for v in (y, inputs) for n in range(len(v))):
        sides = []
        for shift in (1e-5, -2e-5):
            values[n] += shift
            sides.append(equations.call("outputs", 0.3, y, equations.knowns))
        values[n] += 1e-5
        estimate = np.subtract(*sides) / 2e-5
        slack = 1e-5 * abs(estimate) + 1e-9 * np.abs(sides[0]) + 1e-12
        assert (abs(exact[:, column] - estimate) <= slack).all()


def test_generated_expressions_and_their_slopes_agree_with_sympy():
    model = model_of(hybrid.Lambert)
    x, y = (state.symbol for state in model.states)
    unary = (sympy.sin, sympy.cos, sympy.tan, sympy.asin, sympy.acos, sympy.atan, sympy.sinh)
    unary += (sympy.cosh, sympy.tanh, sympy.exp, sympy.log, sympy.sqrt)
    cases = [function(x * y) for function in unary]
    cases += [-(x**2), (-x - y) ** 3, x / y / (x - y), 1 / (x * y) ** 2, -1 / x - 2 * y / 3, x**y]
    cases += [2**-x, x ** sympy.Rational(-3, 2), sympy.atan2(y, -x), abs(x - y), x - 1e-20 / y]
    cases += [sympy.Max(x, y) - sympy.Min(x, y, 1), sympy.pi * x - (x - y) * (y - 1)]
    for case in cases:
        blocks = tuple(Assignment(symbol, case) for symbol in model.derivatives)
        equations = equations_of(replace(model, blocks=blocks, outputs=()))
        point = np.array([0.3, 0.8])
        expected = [float(e.subs({x: 0.3, y: 0.8})) for e in (case, case.diff(x), case.diff(y))]
        found = [equations.rates(0.0, point)[0], *equations.jacobian(0.0, point)[0]]
        assert found == pytest.approx(expected, rel=1e-13), case
