import math

import numpy as np
import pytest

from cobond_fmus import (
    Component,
    Input,
    ModelError,
    Output,
    Parameter,
    State,
    cos,
    der,
    exp,
    sin,
    where,
)
from cobond_fmus.language import model_of
from cobond_fmus.language.model import Implicit
from cobond_fmus.library import CartPendulum, Drum, Mass, ReliefValve, Resistor
from support.evaluation import evaluate


def implicit_sizes(model):
    return [len(block.unknowns) for block in model.blocks if isinstance(block, Implicit)]


@pytest.mark.parametrize("angle", [0.0, 0.7, math.pi / 2])
def test_a_regular_system_is_solved_where_its_entries_vanish(angle):
    class Turn(Component):
        c = Input(1.0)
        s = Input(0.0)
        x = Output()
        y = Output()
        equations = (c * x - s * y == 2, s * x + c * y == 3)

    c, s = round(math.cos(angle), 15), math.sin(angle)
    model = model_of(Turn)
    values = evaluate(model, {"c": c, "s": s})
    assert implicit_sizes(model) == []
    assert (values["x"], values["y"]) == pytest.approx((2 * c + 3 * s, 3 * c - 2 * s))


@pytest.mark.parametrize("size", range(2, 8))
@pytest.mark.parametrize("symbolic_share", [0.0, 0.5, 1.0])
def test_random_linear_systems_agree_with_numpy(size, symbolic_share):
    random = np.random.default_rng(size)
    matrix, right = random.normal(size=(size, size)), random.normal(size=size)
    body = {f"x{n}": Output() for n in range(size)}
    equations = []
    for row in range(size):
        total = 0
        for column, entry in enumerate(matrix[row]):
            if random.random() < symbolic_share:
                entry = body[f"a{row}_{column}"] = Parameter(entry)
            total = total + entry * body[f"x{column}"]
        equations.append(total == right[row])
    model = model_of(type("Linear", (Component,), body | {"equations": equations}))
    values = evaluate(model)
    assert [values[f"x{n}"] for n in range(size)] == pytest.approx(np.linalg.solve(matrix, right))
    assert size > 4 or not implicit_sizes(model)


def test_a_mass_matrix_is_solved_in_closed_form():
    model = model_of(CartPendulum)
    values = evaluate(model, {"theta": 1.0, "omega": 2.0, "x": 0.1, "drive.F": 3.0, "I2": 0.02})
    c, s = math.cos(1), math.sin(1)
    expected = np.linalg.solve(
        [[2, 0.25 * c], [0.25 * c, 0.145]], [3 - 3.924 + 0.25 * 4 * s, -0.25 * 9.81 * s]
    )
    assert implicit_sizes(model) == []
    assert [values["der(v)"], values["der(omega)"]] == pytest.approx(expected)


def test_a_nonlinear_block_leaves_newton_one_unknown_and_its_guess():
    class Diode(Component):
        u = Output(guess=0.6)
        i = Output()
        drop = Output()
        equations = (i == 1e-12 * (exp(u / 0.025) - 1), drop == 100 * i, u + drop == 5)

    model = model_of(Diode)
    values = evaluate(model)
    assert (model.blocks[0].names, model.blocks[0].guesses) == (("u",), (0.6,))
    assert values["i"] == pytest.approx((5 - 0.025 * math.log(values["i"] / 1e-12)) / 100)


@pytest.mark.parametrize(("force", "speed"), [(6.0, 3.0), (-6.0, -2.0)])
def test_an_unknown_inside_where_is_solved_branch_by_branch(force, speed):
    class Valve(Component):
        F = Input(0.0)
        v = Output()
        equations = (F == where(F > 0, 2 * v, 3 * v),)

    model = model_of(Valve)
    assert implicit_sizes(model) == []
    assert evaluate(model, {"F": force})["v"] == pytest.approx(speed)


def test_equations_that_repeat_each_other_are_refused():
    class Twice(Component):
        a = Input(0.3)
        x = Output()
        y = Output()
        equations = (cos(a) * x + sin(a) * y == 1, x + sin(a) / cos(a) * y == 2)

    with pytest.raises(ModelError, match="Twice: the equations for x, y repeat or contradict"):
        model_of(Twice)


def test_an_unknown_that_cancels_is_missed():
    class Cancels(Component):
        x = State(0.0)
        equations = (der(x) - der(x) == x,)

    with pytest.raises(ModelError, match=r"no equation gives der\(x\)"):
        model_of(Cancels)


def test_a_port_turned_round_swaps_its_input_and_output():
    model = model_of(Resistor, takes={"port": "i"})
    assert [variable.name for variable in model.inputs] == ["port.i", "heat.T"]
    assert evaluate(model, {"port.i": 3.0, "R0": 2.0})["port.u"] == 6.0


class FreeValve(ReliefValve):
    fixed_ports = ()


@pytest.mark.parametrize(
    ("component", "takes", "message"),
    [
        (Mass, {"flange": "v"}, "flange taking v: .*`flange.v == v`.*compliance.*merge"),
        (ReliefValve, {"a": "Qv"}, "ReliefValve.a must take p"),
        (FreeValve, {"a": "Qv"}, "in one branch of a `where`, nothing determines a.p"),
        (Drum, {"shaft": "w"}, "must be turned round together"),
        (Drum, {"shaf": "w"}, "Drum has no port shaf. Did you mean shaft?"),
        (Drum, {"shaft": "v"}, "Drum.shaft cannot take 'v'. Choose 'w' or 'tau'"),
    ],
)
def test_an_impossible_causality_is_explained(component, takes, message):
    with pytest.raises(ModelError, match=message):
        model_of(component, takes=takes)
