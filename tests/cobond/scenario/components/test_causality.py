"""Scenarios that state the physics, and no causality."""

import numpy as np
import pytest
from scipy.linalg import expm

import cobond
from cobond.scenario.build import build_system


def scenario_of(bonds=(), circuit=None, **components):
    """Each component is a model's name and its parameters, with `start` and `takes` among them."""
    scenario = cobond.Scenario({"experiment": {"stop_time": 1}, "master": {"tolerance": 1e-6}})
    for name, (model, values) in components.items():
        keys = {key: values[key] for key in ("start", "takes") if key in values}
        parameters = {key: value for key, value in values.items() if key not in keys}
        scenario.add(name, model, parameters=parameters, **keys)
    for bond in bonds:
        scenario.bond(*bond.split())
    return scenario.circuit(circuit) if circuit else scenario


def member_names(result):
    return [member.name for member in result.system.members]


def test_a_rigid_gear_puts_its_inertias_into_one_fmu_and_leaves_the_motor_out():
    result = cobond.run("rigid_gear")
    assert member_names(result) == ["motor", "joined1"]
    assert result["load.w"] == pytest.approx(1 + 10 * result.time)
    assert result["rotor.phi"] == pytest.approx(10 * result.time + 50 * result.time**2, abs=1e-3)
    assert result.summary["energy"]["closure"] < 1e-6
    assert result.summary["notes"] == [
        "One FMU, joined1, holds rotor, gear and load, because rotor.shaft and gear.a both give w."
    ]
    assert cobond.compare("rigid_gear", max_error=1e-4).passed


def test_start_values_that_contradict_each_other_are_named():
    with pytest.raises(
        cobond.InputError, match=r"rotor.w = 3 and load.w = 1 contradict each other"
    ):
        build_system("rigid_gear", set={"rotor.w": 3})
    build_system("rigid_gear", set={"rotor.w": 10})


def test_a_group_that_holds_a_rigid_part_takes_in_the_rest():
    result = cobond.run({"extends": "rigid_gear", "groups": {"drive": ["motor", "rotor"]}})
    assert member_names(result) == ["drive"]
    assert result["rotor.w"][-1] == pytest.approx(110)


@pytest.mark.parametrize("backend", ["native", "python"])
def test_capacitors_in_parallel_add_up(backend):
    scenario = scenario_of(
        ["a.port b.port r.port"],
        a=("Capacitor", {"C": 0.1}),
        b=("Capacitor", {"C": 0.3, "start": {"u": 5}}),
        r=("Resistor", {"R0": 2}),
    )
    result = cobond.run(scenario, backend=backend)
    assert result["a.u"] == pytest.approx(5 * np.exp(-result.time / 0.8), rel=1e-5)
    assert result["b.port.i"] == pytest.approx(3 * result["a.port.i"])


def test_inductors_in_series_add_up_through_a_junction():
    scenario = scenario_of(
        ["s.port j.supply", "j.a a.port", "j.b b.port", "j.c r.port"],
        s=("VoltageSource", {}),
        j=("Series", {}),
        a=("Inductor", {"L": 0.1}),
        b=("Inductor", {"L": 0.3}),
        r=("Resistor", {"R0": 2}),
    )
    result = cobond.run(scenario.drive("s.u", 4))
    assert result["b.i"] == pytest.approx(2 * (1 - np.exp(-5 * result.time)), abs=1e-5)
    assert result.summary["energy"]["closure"] < 1e-5


def test_a_voltage_divider_has_a_port_turned_and_either_quantity_can_be_read():
    scenario = scenario_of(
        ["s.port j.supply", "j.a a.port", "j.b b.port"],
        s=("VoltageSource", {}),
        j=("Series", {}),
        a=("Resistor", {"R0": 1}),
        b=("Resistor", {"R0": 3}),
        meter=("Sum", {}),
    )
    scenario.connect("a.port.i", "meter.u1").connect("b.port.u", "meter.u2")
    result = cobond.run(scenario.drive("s.u", 8))
    assert member_names(result) == ["s", "j", "a", "b", "meter"]
    assert result["meter.y"] == pytest.approx(2 + 6)
    assert result.summary["notes"] == ["Ports were turned round, to take b.port.i."]


def test_a_gear_is_turned_at_both_shafts_and_a_wish_that_cannot_be_met_is_dropped():
    scenario = scenario_of(
        ["rotor.shaft gear.a", "gear.b brake.a"],
        rotor=("Inertia", {"start": {"w": 1}, "takes": {"shaft": "w"}}),
        gear=("Gear", {"ratio": 2}),
        brake=("RotationalDamper", {"d": 4}),
    )
    result = cobond.run(scenario)
    assert result["rotor.w"] == pytest.approx(np.exp(-result.time), rel=1e-5)
    assert len(result.system.members) == 3


def test_a_loss_that_ignores_its_temperature_is_not_the_port_that_is_turned():
    scenario = scenario_of(
        ["r.heat wall.a"], r=("Resistor", {}), wall=("ThermalResistance", {"R_th": 2})
    )
    assert cobond.run(scenario.drive("r.port.u", 3))["wall.a.T"] == pytest.approx(293.15 + 18)


def test_a_port_that_is_not_linear_is_solved_with_its_neighbours():
    scenario = scenario_of(
        ["push.flange grip.a"], push=("ForceSource", {}), grip=("Friction", {"v_c": 0.1})
    )
    result = cobond.run(scenario.drive("push.F", 0.5))
    assert result["grip.a.v"] == pytest.approx(0.1 * np.arctanh(0.5))


def test_a_source_across_a_capacitor_takes_its_signal_along():
    parts = {"s": ("VoltageSource", {}), "c": ("Capacitor", {"C": 2})}
    scenario = scenario_of(["s.port c.port"], **parts, wave=("Sine", {})).connect("wave.y", "s.u")
    result = cobond.run(scenario)
    assert result["c.port.i"] == pytest.approx(
        4 * np.pi * np.cos(2 * np.pi * result.time), abs=1e-4
    )
    assert cobond.run(scenario_of(["s.port c.port"], **parts).drive("s.u", 3))["c.u"][0] == 3
    with pytest.raises(cobond.InputError, match=r"ties a state to the input s.u.*from a Sine"):
        build_system(scenario_of(["s.port c.port"], **parts).drive("s.u", formula="t"))


def test_a_wheatstone_bridge_agrees_with_thevenin():
    result = cobond.run("wheatstone")
    assert result["meter.port.i"] == pytest.approx((5 / 21) / (1050 + 1100 / 21))


def test_a_circuit_reaches_a_black_box_and_a_bonded_model(tmp_path):
    scenario = scenario_of(
        ["r.port beside.port"],
        {"s.port": ["a", 0], "r.port": ["a", "b"], "box.port": ["b", 0]},
        s=("VoltageSource", {}),
        r=("Resistor", {"R0": 2}),
        beside=("Resistor", {"R0": 2}),
    )
    scenario.add("box", fmu=cobond.build("Capacitor", out=tmp_path), parameters={"C": 0.5})
    result = cobond.run(scenario.drive("s.u", 1))
    assert result["box.u"] == pytest.approx(1 - np.exp(-2 * result.time), abs=1e-5)
    assert result.summary["energy"]["closure"] < 1e-5


def test_a_rigidly_joined_black_box_is_refused_by_name(tmp_path):
    scenario = scenario_of(["box.port c.port"], c=("Capacitor", {}))
    scenario.add("box", fmu=cobond.build("Capacitor", out=tmp_path))
    with pytest.raises(
        cobond.InputError, match=r"box.port and c.port both give u.*equations for box"
    ):
        build_system(scenario)


@pytest.mark.parametrize(
    ("models", "bonds", "circuit", "message"),
    [
        ("VoltageSource VoltageSource", ["a.port b.port"], None, "both give u: .* too many equat"),
        ("CurrentSource Inertia", [], {"b.shaft": [1, 0]}, "this port is Rotational"),
        ("ForceSource EndStop", ["a.flange b.a"], None, "take v. b.a cannot be turned round"),
    ],
)
def test_what_has_no_solution_is_refused_in_the_users_terms(models, bonds, circuit, message):
    first, second = models.split()
    with pytest.raises(cobond.InputError, match=message):
        build_system(scenario_of(bonds, circuit, a=(first, {}), b=(second, {})))


def random_circuit(seed):
    """A scenario, and its nodes' potentials at 1 s by nodal analysis in the Laplace domain."""
    random = np.random.default_rng(seed)
    count = random.integers(3, 6)
    pairs = [(n, random.integers(n)) for n in range(1, count + 1)]
    pairs += [random.choice(count + 1, 2, replace=False) for _ in range(random.integers(2, 6))]
    scenario = scenario_of(s=("VoltageSource", {}), inner=("Resistor", {})).drive("s.u", 1)
    scenario.circuit({"s.port": ["s", 0], "inner.port": ["s", 1]})
    branches = []
    for n, (plus, minus) in enumerate(pairs):
        power, size = random.integers(-1, 2), random.uniform(0.5, 2)
        model, key = [("Resistor", "R0"), ("Capacitor", "C"), ("Inductor", "L")][power]
        scenario.add(f"e{n}", model, parameters={key: size if power == 1 else 1 / size})
        scenario.circuit({f"e{n}.port": [int(plus), int(minus)]})
        branches.append((np.eye(count + 1)[plus] - np.eye(count + 1)[minus], size, power))

    def transformed(s):
        admittances = sum(np.outer(a, a) * size * s ** float(power) for a, size, power in branches)
        admittances[1, 1] += 1
        potentials = np.linalg.solve(admittances[1:, 1:], np.eye(count)[0] / s)
        return np.array([a[1:] @ potentials for a, _, _ in branches])

    # The inverse transform, along a circle that holds all poles.
    circle = 16 * np.exp(2j * np.pi * (np.arange(128) + 0.5) / 128) - 8
    return scenario, np.mean([transformed(s) * np.exp(s) * (s + 8) for s in circle], axis=0).real


@pytest.mark.parametrize("seed", range(3))
def test_a_random_circuit_agrees_with_nodal_analysis(seed):
    scenario, voltages = random_circuit(seed)
    result = cobond.run(scenario)
    found = [result[f"e{n}.port.u"][-1] for n in range(len(voltages))]
    assert found == pytest.approx(voltages, abs=1e-5)


def random_gear_train(seed):
    """A tree of shafts, joined by gears and springs, and their speeds at 1 s after Lagrange."""
    random = np.random.default_rng(seed)
    count = random.integers(4, 8)
    scenario = scenario_of(motor=("TorqueSource", {})).drive("motor.tau", 1)
    bonds = [[f"j{n}.shaft"] for n in range(count)]
    # Each shaft's angle in the free coordinates, of which each spring adds one.
    angles, stiffness = [np.eye(count)[0]], np.zeros((count, count))
    for n in range(1, count):
        parent, size = random.integers(n), random.uniform(0.5, 3)
        ends = random.permutation(["a", "b"])
        bonds[parent].append(f"link{n}.{ends[0]}")
        bonds[n].append(f"link{n}.{ends[1]}")
        if random.random() < 0.7:
            scenario.add(f"link{n}", "Gear", parameters={"ratio": size})
            angles.append(angles[parent] * (size if ends[0] == "b" else 1 / size))
        else:
            scenario.add(f"link{n}", "RotationalSpring", parameters={"k": size})
            angles.append(np.eye(count)[n])
            stiffness += size * np.outer(*[angles[n] - angles[parent]] * 2)
    inertias, driven = random.uniform(0.5, 2, count), random.integers(count)
    bonds[driven].append("motor.shaft")
    for n in range(count):
        scenario.add(f"j{n}", "Inertia", parameters={"J": inertias[n]}).bond(*bonds[n])
    angles = np.array(angles)
    inverse = np.linalg.pinv(angles.T * inertias @ angles)
    system = np.zeros((2 * count + 1, 2 * count + 1))
    system[:count, count:-1], system[count:-1, :count] = np.eye(count), -inverse @ stiffness
    system[count:-1, -1] = inverse @ angles[driven]
    return scenario, angles @ expm(system)[count:-1, -1]


@pytest.mark.parametrize("seed", range(2))
def test_a_random_gear_train_agrees_with_lagrange(seed):
    scenario, speeds = random_gear_train(seed)
    result = cobond.run(scenario)
    assert [result[f"j{n}.w"][-1] for n in range(len(speeds))] == pytest.approx(speeds, abs=1e-5)


def test_inspect_shows_what_was_merged():
    found = cobond.inspect("rigid_gear")
    assert found.cuts == {"joined1": ("rotor", "gear", "load")}
    assert "because rotor.shaft and gear.a both give w" in found.notes[0]
    assert found.bonds == (("joined1.rotor_shaft", "motor.shaft"),)


def test_inspect_names_the_stiff_bond_alone_and_its_advice_works():
    scenario = scenario_of(
        ["heavy.flange soft.a", "soft.b light.flange hard.a"],
        heavy=("Mass", {"m": 100}),
        soft=("Spring", {}),
        light=("Mass", {"m": 0.01}),
        hard=("Damper", {"d": 1000}),
    )
    (advice,) = cobond.inspect(scenario).stiff_bonds
    assert advice.startswith("light.flange, soft.b, hard.a: it makes a mode of 1e+05 1/s")
    assert advice.endswith('Put ["light", "soft", "hard"] under [groups].')
    scenario.data["groups"] = {"fast": ["light", "soft", "hard"]}
    assert not cobond.inspect(scenario).stiff_bonds


def test_a_ramp_accelerates_a_mass_for_as_long_as_it_lasts():
    parts = {"s": ("VelocitySource", {}), "m": ("Mass", {"m": 3})}
    scenario = scenario_of(["s.flange m.flange"], **parts, ramp=("Ramp", {"duration": 0.5}))
    result = cobond.run(scenario.connect("ramp.y", "s.v"), output_interval=0.2)
    assert result["m.flange.F"] == pytest.approx([6, 6, 6, 0, 0, 0])
    assert result["m.x"][-1] == pytest.approx(0.75)


def test_two_equal_gears_side_by_side_are_refused_as_redundant():
    wheel, gear = ("Inertia", {}), ("Gear", {})
    scenario = scenario_of(["a.shaft g.a h.a", "g.b h.b b.shaft"], a=wheel, b=wheel, g=gear, h=gear)
    with pytest.raises(cobond.InputError, match=r"`g: a.w == .*`h: a.w == .* repeat each other"):
        build_system(scenario)


def test_a_parameter_in_a_constraint_cannot_be_driven():
    with pytest.raises(cobond.InputError, match=r"gear\.ratio cannot follow a formula"):
        build_system({"extends": "rigid_gear", "inputs": {"gear.ratio": {"formula": "10 + t"}}})


def test_a_removed_component_leaves_its_circuit():
    result = cobond.run({"extends": "wheatstone", "remove": ["meter"], "checks": []})
    assert result["R2.port.u"] - result["R4.port.u"] == pytest.approx(5 / 21)
