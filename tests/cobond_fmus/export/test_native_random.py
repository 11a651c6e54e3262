"""Seeded random models, in generated C against generated Python and against SymPy."""

import dataclasses
import random

import fmpy
import numpy as np
import pytest
import sympy

from cobond_fmus.export.native import c_loops, c_model
from cobond_fmus.language.model import (
    TIME,
    Assignment,
    Clock,
    Event,
    Implicit,
    Model,
    Switch,
    Table,
    Variable,
    lookup,
)
from support.evaluation import evaluate
from support.native import Instance, built

SMOOTH = [
    lambda a, b: a + b,
    lambda a, b: a - 0.3 * b,
    lambda a, b: a * b / 3,
    lambda a, b: a / (1 + b**2),
    lambda a, b: sympy.sin(a) * sympy.cos(b),
    lambda a, b: sympy.tan(sympy.tanh(a)) + sympy.atan(b),
    lambda a, b: sympy.asin(sympy.sin(a) / 2) - sympy.acos(sympy.cos(b) / 2),
    lambda a, b: sympy.sinh(sympy.sin(a)) / sympy.cosh(sympy.cos(b)),
    lambda a, b: sympy.exp(-(a**2)) + sympy.log(2 + b**2),
    lambda a, b: sympy.sqrt(1 + a**2) - (2 + b**2) ** -1.5,
    lambda a, b: (1 + a**2) ** sympy.sin(b),
    lambda a, b: sympy.atan2(a, 1 + b**2),
]
KINKED = [
    lambda a, b: sympy.Min(a, b, 0.6, evaluate=False),
    lambda a, b: sympy.Max(a, b, evaluate=False),
    lambda a, b: sympy.Abs(a, evaluate=False) - b,
    lambda a, b: lookup(0, a) * b,
]


def random_model(seed):
    """Every operation once, on random operands, feeding damped states with events."""
    dice = random.Random(seed)

    def variables(prefix, count):
        symbols = sympy.symbols(f"{prefix}:{count}", real=True)
        return symbols, tuple(Variable(s.name, s, None, "", dice.uniform(-1, 1)) for s in symbols)

    (p, parameters), (u, inputs), (x, states) = (variables(name, 3) for name in "pux")
    (d,), discretes = variables("d", 1)
    on, z, chosen = sympy.symbols("on z chosen", real=True)
    known, blocks = [TIME, *p, *u, *x, d], []
    for n, operation in enumerate(dice.sample(SMOOTH + KINKED, len(SMOOTH + KINKED))):
        blocks.append(
            Assignment(sympy.Symbol(f"y{n}", real=True), operation(*dice.sample(known, 2)))
        )
        known.append(blocks[-1].target)
    a, b, c = dice.sample(known, 3)
    blocks.append(Implicit((z,), (z + z**3 + sympy.sin(z) / 2 - a,), (0.0,), ("z",)))
    blocks.append(Assignment(chosen, sympy.Piecewise((b, on > 0.5), (c, True))))
    outputs = [*known[-len(SMOOTH + KINKED) :], z, chosen]
    rates = sympy.symbols("rate:3", real=True)
    for rate, state, drive in zip(rates, x, (z, chosen, dice.choice(outputs)), strict=True):
        blocks.append(Assignment(rate, sympy.sin(drive) - 10 ** dice.uniform(-1, 3) * state))
    return Model(
        *(f"Random{seed}", "", parameters, inputs, states, rates),
        outputs=tuple(Variable(y.name, y, None, "") for y in outputs),
        blocks=tuple(blocks),
        discretes=discretes,
        switches=(Switch(on, sympy.sin(7 * TIME) - p[0] / 2, False, "on"),),
        events=(Event(on, (Assignment(x[0], sympy.cos(dice.choice(outputs))),)),),
        clocks=(Clock(sympy.Float(0.37), sympy.Float(0.11), (Assignment(d, sympy.sin(c)),)),),
        tables=(Table("table", (-1.0, -0.2, 0.5, 1.0), (0.3, -0.5, 1.0, 0.2)),),
    )


seeds = pytest.mark.parametrize("seed", range(4))


@seeds
def test_c_and_python_fmus_give_the_same_run(seed):
    model = random_model(seed)
    native, python = (
        fmpy.simulate_fmu(
            built(model, 2, backend), stop_time=2, output_interval=0.25, relative_tolerance=1e-10
        )
        for backend in ("native", "python")
    )
    assert len(native) == 9
    assert np.array(native.tolist()) == pytest.approx(np.array(python.tolist()), abs=1e-6)


def stiff_run(seed, name):
    """The states at the end, and each time at which the solver asked for its inputs."""
    model = dataclasses.replace(random_model(seed), name=name)
    (rate, drive), *_ = ((block.target, block.value) for block in model.blocks[-3:])
    model = dataclasses.replace(
        model, blocks=(*model.blocks[:-3], Assignment(rate, 1e6 * drive), *model.blocks[-2:])
    )
    fmu = Instance(model, curves={"u0": np.cos}).start(tolerance=1e-6)
    (states,) = fmu.trace([1], "x0", "x1", "x2")
    assert any("implicit" in line for line in fmu.log)
    return states, fmu.asked


@pytest.mark.parametrize("seed", [0, 1])
def test_loops_change_no_bit_and_the_two_jacobians_agree(seed, monkeypatch):
    states, asked = stiff_run(seed, "Plain")
    monkeypatch.setattr(c_model, "_LONGEST_FUNCTION", 0)
    monkeypatch.setattr(c_loops, "_SHORTEST_LOOP", 2)
    monkeypatch.setattr(c_loops, "_PART_LENGTH", 300)
    assert stiff_run(seed, "InLoops") == (states, asked)
    monkeypatch.setattr(c_model, "_MOST_SLOPES", 0)
    by_columns, asked_again = stiff_run(seed, "ByColumns")
    assert by_columns == pytest.approx(states, rel=1e-7)
    assert len(asked_again) == pytest.approx(len(asked), rel=0.02)


@seeds
def test_c_gives_the_values_and_slopes_that_sympy_does(seed):
    model = random_model(seed)
    fmu = Instance(model, 2)
    fmu.fmu.enterInitializationMode()
    names = [y.name for y in model.outputs]
    knowns = (*model.parameters, *model.inputs, *model.states, *model.discretes)
    direction = np.random.default_rng(seed).uniform(-1, 1, len(knowns))

    def at(shift):
        moved = {
            k.name: k.start + shift * along for k, along in zip(knowns, direction, strict=True)
        }
        values = evaluate(model, moved)
        return np.array([values[name] for name in names])

    assert [fmu[name] for name in names] == pytest.approx(at(0), rel=1e-12, abs=1e-14)
    slopes = fmu.fmu.getDirectionalDerivative(
        [fmu.references[name] for name in names],
        [fmu.references[known.name] for known in knowns],
        list(direction),
    )
    assert slopes == pytest.approx((at(1e-6) - at(-1e-6)) / 2e-6, abs=1e-7)
