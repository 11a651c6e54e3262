import pytest

from cobond_fmus import ModelError
from cobond_fmus.export.loading import resolve
from cobond_fmus.language.model import Implicit
from cobond_fmus.recipe import Assembly, Recipe, Wire
from support.evaluation import evaluate, meters

GAINS = (("a", Recipe("Gain")), ("b", Recipe("Gain")))


def wire(target, source, gain=1.0, offset=0.0):
    return Wire(target, ((source, gain),), offset)


def bond(giver, taker, shared, summed):
    return (
        wire(f"{taker}.{shared}", f"{giver}.{shared}"),
        wire(f"{giver}.{summed}", f"{taker}.{summed}", -1.0),
    )


def is_explicit(model):
    return not any(isinstance(block, Implicit) for block in model.blocks)


def test_wired_inputs_become_outputs_and_the_ledger_stays_by_part():
    parts = (("mass", Recipe("Mass")), ("link", Recipe("SpringDamper")))
    model = resolve(Assembly("Oscillator", parts, bond("mass.flange", "link.b", "v", "F")))
    values = evaluate(model, {"link.s": 0.1, "mass.v": 2.0})
    assert [variable.name for variable in model.inputs] == ["link.a.v"]
    assert [port.name for port in model.ports] == ["mass.flange", "link.a", "link.b"]
    assert values["der(mass.v)"] == pytest.approx(-12)
    expected = {"stored.mass": 2, "stored.link": 0.5, "dissipated.link": 4, "inflow.link.b": 24}
    assert {name: meters(model, values)[name] for name in expected} == pytest.approx(expected)


def test_a_linear_loop_is_solved_in_closed_form():
    model = resolve(Assembly("Loop", GAINS, (wire("a.u", "b.y", -1.0, 1.0), wire("b.u", "a.y"))))
    assert is_explicit(model)
    assert evaluate(model, {"a.k": 2.0, "b.k": 3.0})["a.y"] == pytest.approx(2 / 7)
    assert evaluate(model, {"a.k": 2.0, "b.k": 0.0})["a.y"] == pytest.approx(2)


def test_a_nonlinear_loop_is_left_to_newton():
    parts = (("coil", Recipe("Resistor")), ("sky", Recipe("Radiation", (("a", "Phi"),))))
    model = resolve(Assembly("Heater", parts, bond("sky.a", "coil.heat", "T", "Phi")))
    values = evaluate(model, {"coil.port.u": 20.0, "coil.alpha": 4e-3})
    T = values["coil.heat.T"]
    assert not is_explicit(model)
    assert 400 / (1 + 4e-3 * (T - 293.15)) == pytest.approx(
        0.9 * 5.670374419e-8 * (T**4 - 293.15**4)
    )
    assert T > 293.15


@pytest.mark.parametrize("count", [2, 5, 40])
def test_a_long_loop_of_resistances_adds_them_up(count):
    part = Recipe("ThermalResistance", (("a", "Phi"),))
    parts = (("r0", Recipe("ThermalResistance")), *((f"r{n}", part) for n in range(1, count)))
    wires = tuple(w for n in range(1, count) for w in bond(f"r{n}.a", f"r{n - 1}.b", "T", "Phi"))
    given = {f"r{n}.R_th": n + 1.0 for n in range(count)} | {"r0.a.T": 393.15}
    values = evaluate(resolve(Assembly("Layers", parts, wires)), given)
    assert values["r0.Phi"] == pytest.approx(100 / sum(range(count + 1)))


def test_a_chain_longer_than_the_recursion_limit_is_sorted():
    parts = tuple((f"g{n}", Recipe("Gain")) for n in range(600))
    wires = tuple(wire(f"g{n}.u", f"g{n + 1}.y") for n in range(599))
    model = resolve(Assembly("Chain", parts, wires))
    outputs = [b.target.name for b in model.blocks if b.target.name.endswith(".y")]
    assert outputs == [f"g{n}.y" for n in reversed(range(600))]


def test_parts_keep_their_own_tables_switches_and_temporaries_when_nested():
    def group(name, gain):
        table = Recipe("Lookup", tables=(("ys", (0.0, gain)),))
        parts = ((f"{name}1", Recipe("Step")), (f"{name}2", table), (name, Recipe("CartPendulum")))
        wires = (wire(f"{name}2.u", f"{name}1.y"), wire(f"{name}.drive.F", f"{name}2.y"))
        return "", Assembly(name, parts, wires)

    model = resolve(Assembly("Both", (group("a", 3.0), group("b", 6.0))))
    early, late = (evaluate(model, {"b1.t0": 1.0, "time": t}) for t in (0.5, 1.5))
    assert (early["der(a.v)"], early["der(b.v)"]) == pytest.approx((2, 0))
    assert (late["der(a.v)"], late["der(b.v)"]) == pytest.approx((2, 4))


@pytest.mark.parametrize(
    ("parts", "wires", "message"),
    [
        (
            (("one", Recipe("Mass")), ("two", Recipe("Mass", (("flange", "v"),)))),
            bond("one.flange", "two.flange", "v", "F"),
            "two: Mass cannot be solved with flange taking v.*compliance.*merge",
        ),
        (GAINS, (wire("a.u", "b.u", 0.1), wire("b.u", "a.u", 10.0)), "a.u, b.u repeat or contra"),
        (GAINS, (wire("a.u", "a.u"),), "in an algebraic loop, the equations for a.u"),
        (GAINS, (wire("a.y", "b.y"),), "a.y is no input"),
        (GAINS, (wire("a.u", "b.yy"),), "has no b.yy. Did you mean b.y?"),
        (GAINS, (wire("a.u", "b.y"),) * 2, "a.u is wired twice"),
        (GAINS[:1] * 2, (), "two parts both have a.k"),
    ],
)
def test_an_unsound_assembly_is_refused(parts, wires, message):
    with pytest.raises(ModelError, match=message):
        resolve(Assembly("Unsound", parts, wires))
