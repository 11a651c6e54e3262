"""Equations that tie states to each other, against the same systems in free coordinates."""

import numpy as np
import pytest
from scipy.integrate import solve_ivp
from scipy.optimize import brentq

import cobond
from cobond_fmus import (
    Component,
    Input,
    ModelError,
    Output,
    Parameter,
    State,
    When,
    after,
    constant,
    cos,
    der,
    sin,
    time,
)
from cobond_fmus.language import model_of
from support.evaluation import evaluate


def cart_in_angles(theta, omega, times):
    M, m, l, k, g = 1.5, 0.5, 0.5, 39.24, 9.81

    def rates(_, y):
        x, theta, v, omega = y
        mass = [[M + m, m * l * np.cos(theta)], [m * l * np.cos(theta), m * l**2]]
        forces = [m * l * omega**2 * np.sin(theta) - k * x, -m * g * l * np.sin(theta)]
        return [v, omega, *np.linalg.solve(mass, forces)]

    span = (0, times[-1])
    return solve_ivp(rates, span, [0, theta, 0, omega], "DOP853", times, rtol=1e-11, atol=1e-12).y


@pytest.mark.parametrize(("backend", "stop"), [("native", 4.0), ("python", 0.4)])
@pytest.mark.parametrize(("theta", "omega"), [(1.0, 0.0), (2.5, 6.0)])
def test_the_cartesian_pendulum_swings_and_goes_over_the_top(theta, omega, backend, stop):
    start = {"x": 0, "v": 0, "bob_x": 0.5 * np.sin(theta), "bob_y": -0.5 * np.cos(theta)}
    start["bob_vx"] = 0.5 * omega * np.cos(theta)
    values = {f"cart.{name}": float(value) for name, value in start.items()}
    result = cobond.run(
        "cartesian_pendulum", set=values, stop_time=stop, tolerance=1e-6, backend=backend
    )
    x, angle, *_ = cart_in_angles(theta, omega, result.time)
    assert (angle.max() > np.pi) == (omega > 0)
    assert result["cart.x"] == pytest.approx(x, abs=1e-5)
    assert result["cart.bob_y"] == pytest.approx(-0.5 * np.cos(angle), abs=1e-5)


def test_the_rod_keeps_its_length_for_100_s_at_a_loose_tolerance():
    options = {"step": 0.05, "output_interval": 0.05, "stop_time": 100}
    result = cobond.run("cartesian_pendulum", **options)
    length = np.hypot(result["cart.bob_x"] - result["cart.x"], result["cart.bob_y"])
    assert length == pytest.approx(0.5, abs=1e-12)
    assert result["cart.x"][200] == pytest.approx(-0.04532997, abs=1e-5)


def test_the_reference_chooses_states_again_too():
    assert cobond.compare("cartesian_pendulum", stop_time=3, tolerance=1e-6, max_error=1e-5).passed


def test_a_four_bar_linkage_follows_lagranges_equation():
    crank, coupler, rocker, base, m, g, torque = 0.1, 0.35, 0.25, 0.3, 1.0, 9.81, 1.5

    def joints(angle):
        a = crank * np.exp(1j * angle)
        reach = base - a
        along = (coupler**2 - rocker**2 + abs(reach) ** 2) / (2 * abs(reach))
        return np.array([a, a + (along + 1j * np.sqrt(coupler**2 - along**2)) * reach / abs(reach)])

    def rates(_, y, h=1e-4):
        low, middle, high = (joints(y[0] + shift) for shift in (-h, 0, h))
        slope, bend = (high - low) / (2 * h), (high - 2 * middle + low) / h**2
        force = torque - m * g * slope.imag.sum() - m * (slope.conj() * bend).real.sum() * y[1] ** 2
        return [y[1], force / (m * (abs(slope) ** 2).sum())]

    result = cobond.run("four_bar", tolerance=1e-6)
    span = (0, result.time[-1])
    angle = solve_ivp(rates, span, [np.pi / 2, 0], t_eval=result.time, rtol=1e-9, atol=1e-10).y[0]
    assert angle[-1] > 4 * np.pi
    expected = np.array([joints(each)[1] for each in angle])
    assert result["bars.bx"] + 1j * result["bars.by"] == pytest.approx(expected, abs=2e-5)
    assert result.summary["energy"]["closure"] < 1e-5


def test_start_values_that_are_not_given_follow_from_those_that_are():
    values = {"cart.x": 0.0, "cart.bob_x": 0.3, "cart.l": 0.6}
    result = cobond.run("cartesian_pendulum", set=values, stop_time=0.1)
    assert result["cart.bob_y"][0] == pytest.approx(-np.sqrt(0.6**2 - 0.3**2))
    assert any("cart.bob_y = -0.519615 differ" in text for text in result.summary["warnings"])


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"bob_x": 0.3, "bob_y": -0.3}, "x = 0 and bob_x = 0.3 and bob_y = -0.3 contradict each"),
        ({"bob_x": 0.7}, "no start values that meet .* near bob_y = .* given x = 0 and bob_x"),
    ],
)
def test_start_values_that_break_a_constraint_are_named(values, message):
    with pytest.raises(cobond.InputError, match=message):
        cobond.run(
            "cartesian_pendulum", set={f"cart.{k}": x for k, x in (values | {"x": 0}).items()}
        )


def test_a_prescribed_motion_gives_its_force_and_leaves_no_state():
    class Shaken(Component):
        m = Parameter(2.0, "kg")
        x = State(0.0, "mm")
        v = State(0.0, "m/s")
        F = Output("N")
        _path = constant(0.1, "m") * sin(constant(3, "1/s") * time)
        equations = (der(x) == v, m * der(v) == F, x == _path)

    model = model_of(Shaken)
    assert not model.states
    assert evaluate(model, {"time": 0.4})["F"] == pytest.approx(-1.8 * np.sin(1.2))


def test_an_output_becomes_the_state_where_it_is_the_better_one():
    class Bead(Component):
        x = State(0.6)
        y = State(-0.8)
        angle = Output()
        push = Output()
        equations = (
            x == sin(angle),
            y == -cos(angle),
            der(x) == push * x - y,
            der(y) == push * y + x,
        )

    result = cobond.run(cobond.Scenario().add("b", Bead), stop_time=7, tolerance=1e-7)
    first = brentq(lambda angle: np.sin(angle) - 0.6, 0, 1)
    assert result["b.x"] == pytest.approx(np.sin(first + result.time), abs=1e-6)
    assert not model_of(Bead).switches


def test_a_constraint_on_an_input_is_refused():
    class Follower(Component):
        u = Input(0.0)
        x = State(0.0)
        rate = Output()
        equations = (der(x) == rate, x == u)

    with pytest.raises(ModelError, match="`x == u` ties a state to the input u, whose rate"):
        model_of(Follower)


def test_of_two_tied_states_the_one_that_an_event_sets_is_kept():
    class Pair(Component):
        a = State(0.0)
        b = State(0.0)
        flow = Output()
        equations = (der(a) == 1 - flow, der(b) == flow, a == b)
        events = (When(b > 1, after(b) == 0),)

    assert [state.name for state in model_of(Pair).states] == ["b"]
