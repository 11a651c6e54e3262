"""Library components, run as FMUs, against closed forms and published values."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

import cobond
from support.handwritten import advance, arm_accelerations


def system(*bonds, inputs=(), **components):
    """Each component is a model's name and its parameters, with `start` and `takes` among them."""
    scenario = cobond.Scenario()
    for name, (model, values) in components.items():
        keys = {key: values.pop(key, None) for key in ("start", "takes")}
        scenario.add(name, model, parameters=values, **keys)
    for bond in bonds:
        scenario.bond(*bond.split())
    for name, value in dict(inputs).items():
        scenario.drive(name, formula=value) if isinstance(value, str) else scenario.drive(
            name, value
        )
    return scenario


def run(scenario, stop_time=1.0, **options):
    return cobond.run(scenario, stop_time=stop_time, **{"tolerance": 1e-8} | options)


def test_a_converter_passes_the_same_power_on_both_sides():
    inputs = {"gap.shaft.w": 200.0, "gap.electrical.i": 3.0}
    result = run(system(gap=("DCConverter", {"K": 0.05}), inputs=inputs))
    assert_allclose(result["gap.electrical.u"], 10)
    assert_allclose(result["gap.shaft.tau"], -0.15)
    ports = result.summary["energy"]["components"]["gap"]["ports"]
    assert ports == pytest.approx({"electrical": 30, "shaft": -30})


def test_a_drum_turns_torque_into_force():
    result = run(
        system(drum=("Drum", {"r": 0.02}), inputs={"drum.shaft.tau": 0.15, "drum.belt.v": 4.0})
    )
    assert_allclose(result["drum.shaft.w"], 200)
    assert_allclose(result["drum.belt.F"], -7.5)


def test_locked_rotor_current_rises_exponentially():
    result = run(system(coil=("Winding", {}), inputs={"coil.supply.u": 12.0}), 0.03)
    assert_allclose(result["coil.i"], 6 * (1 - np.exp(-result.time / 0.005)), atol=1e-6)


def test_a_wall_conducts_and_produces_entropy():
    inputs = {"wall.a.T": 293.15, "wall.b.T": 273.15}
    result = run(system(wall=("Wall", {"e": 0.1, "S": 2.0, "lam": 0.5}), inputs=inputs))
    entropy = 200 * (1 / 273.15 - 1 / 293.15)
    assert [result[f"wall.{name}"][0] for name in ("R_th", "Phi", "sigma")] == pytest.approx(
        [0.1, 200, entropy]
    )
    assert result.summary["energy"]["components"]["wall"]["entropy"] == pytest.approx(entropy)


def test_radiation_turned_round_finds_the_temperature_that_sheds_a_heat_flow():
    sky = ("Radiation", {"epsilon": 0.5, "S": 0.01, "takes": {"a": "Phi"}})
    result = run(system(sky=sky, inputs={"sky.a.Phi": "500 * t"}))
    expected = (293.15**4 + 500 * result.time / (0.005 * 5.670374419e-8)) ** 0.25
    assert_allclose(result["sky.a.T"], expected, rtol=1e-6)


@pytest.mark.parametrize("seed", range(3))
def test_a_thermal_network_has_real_modes_and_never_overshoots(seed):
    random = np.random.default_rng(seed)
    pairs = [(0, 1), (1, 2), (2, 3), (3, 0), (0, 2)]
    nodes = {f"n{n}": ("HeatCapacity", {"m": random.uniform(0.5, 5), "c": 1.0}) for n in range(4)}
    paths = {f"r{a}{b}": ("ThermalResistance", {"R_th": random.uniform(0.5, 5)}) for a, b in pairs}
    bonds = [[f"n{n}.heat"] for n in range(4)]
    for a, b in pairs:
        bonds[a].append(f"r{a}{b}.a")
        bonds[b].append(f"r{a}{b}.b")
    bonds[0].append("heater.heat")
    bonds[3].append("leak.a")
    others = {"heater": ("HeatSource", {}), "leak": ("ThermalResistance", {})}
    scenario = system(
        *map(" ".join, bonds), inputs={"heater.Phi": 10.0}, **nodes, **paths, **others
    )
    eigenvalues = cobond.linearise(scenario, stop_time=1.0).eigenvalues
    assert_allclose(eigenvalues.imag, 0, atol=1e-9)
    assert max(eigenvalues.real) < 0
    result = run(scenario, 60.0)
    assert all(np.diff(result[f"{node}.T"]).min() > -1e-7 for node in nodes)


@pytest.mark.parametrize("current", [0.0, -2.0, 3.0])
def test_a_thermoelectric_junction_has_seebeck_voltage_and_peltier_heat(current):
    inputs = {"module.hot.T": 350.0, "module.cold.T": 300.0, "module.port.i": current}
    module = ("ThermoelectricJunction", {"S": 0.05, "R": 0.5, "G": 0.4})
    result = run(system(module=module, inputs=inputs))
    assert_allclose(result["module.port.u"], 2.5 + 0.5 * current)
    assert_allclose(result["module.cold.Phi"], 15 * current - current**2 / 4 - 20)
    heat = result["module.hot.Phi"] + result["module.cold.Phi"]
    assert_allclose(-heat, result["module.port.u"] * current, atol=1e-12)


def test_an_accumulator_empties_exponentially_through_a_restriction():
    tank = ("Accumulator", {"C": 1e-10, "start": {"p": 1e7}})
    result = run(system("tank.port pipe.a", tank=tank, pipe=("Restriction", {"R": 2e9})))
    assert_allclose(result["tank.p"], 1e7 * np.exp(-result.time / 0.2), atol=1)


def test_a_liquid_column_rings_on_an_accumulator():
    tank = ("Accumulator", {"C": 1e-9, "start": {"p": 1e6}})
    pipe = ("FluidInertia", {"rho": 1000.0, "l": 1.0, "A": 1e-4})
    result = run(system("tank.port pipe.a", tank=tank, pipe=pipe))
    assert_allclose(result["tank.p"], 1e6 * np.cos(10 * result.time), atol=1)


def test_an_orifice_follows_torricelli_in_both_directions():
    hole = ("Orifice", {"A": 1e-5, "C_d": 0.6, "rho": 800.0, "Qv_c": 1e-8})
    result = run(system(hole=hole, inputs={"hole.a.p": "1e6 * (1 - 2 * t)"}))
    assert result["hole.Qv"][[0, -1]] == pytest.approx([6e-6 * 50, -6e-6 * 50])


def test_a_cylinder_passes_the_same_power_on_both_sides():
    inputs = {"ram.port.p": 2e6, "ram.rod.v": 0.1}
    result = run(system(ram=("Cylinder", {"A": 1e-3}), inputs=inputs))
    assert_allclose(result["ram.rod.F"], -2000)
    assert_allclose(result["ram.port.Qv"], 1e-4)
    ports = result.summary["energy"]["components"]["ram"]["ports"]
    assert ports == pytest.approx({"port": 200, "rod": -200})


def test_dry_friction_stops_a_mass_in_the_textbook_distance():
    mass = ("Mass", {"m": 2.0, "start": {"v": 3.0}})
    floor = ("Friction", {"F_c": 10.0, "v_c": 0.01})
    result = run(system("mass.flange floor.b", mass=mass, floor=floor), tolerance=1e-6)
    assert result["mass.x"][-1] == pytest.approx(0.9, rel=1e-4)


@pytest.mark.parametrize("speed", [1.0, -1.0])
def test_an_undamped_end_stop_returns_a_mass_after_half_a_period(speed):
    mass = ("Mass", {"start": {"v": speed}})
    result = run(
        system("mass.flange stop.b", mass=mass, stop=("EndStop", {"k": 1e4, "c": 0.0})), 0.25
    )
    assert result["mass.v"][-1] == pytest.approx(-speed)
    assert result["mass.x"][-1] == pytest.approx(speed * (0.1 - (0.15 - math.pi / 100)), abs=1e-7)


def test_an_elastic_belt_rings_against_a_held_pulley():
    rotor = ("Inertia", {"J": 0.04, "start": {"w": 1.0}})
    belt = ("ElasticBelt", {"r_a": 0.02, "k": 1e4, "d": 0.0})
    result = run(system("rotor.shaft belt.a", rotor=rotor, belt=belt))
    assert_allclose(result["rotor.w"], np.cos(10 * result.time), atol=1e-6)


def test_the_cart_and_pendulum_have_their_two_modes():
    slow, fast = cobond.linearise("cart_modes").modes
    assert slow.angular_frequency**2 == pytest.approx(2 * 9.81 / 1.5, rel=1e-6)
    assert fast.angular_frequency**2 == pytest.approx(2 * 9.81 / 0.5, rel=1e-6)
    ratios = [mode.shape["cart.x"] / mode.shape["cart.theta"] for mode in (slow, fast)]
    assert ratios == pytest.approx([0.25, -0.25], rel=1e-6)


def test_the_inertia_of_the_bob_enters_the_mass_matrix():
    modes = cobond.linearise("cart_modes", set={"cart.I2": 0.1}).modes
    squares = np.linalg.eigvals(
        np.linalg.solve([[2, 0.25], [0.25, 0.225]], np.diag([39.24, 2.4525]))
    )
    assert [mode.angular_frequency**2 for mode in modes] == pytest.approx(sorted(squares))


@pytest.mark.parametrize("backend", ["native", "python"])
def test_a_large_swing_conserves_its_energy(backend):
    result = cobond.run("cart_swing", tolerance=1e-8, backend=backend)
    x, v, theta, omega = (result[f"cart.{name}"] for name in ("x", "v", "theta", "omega"))
    bob = (v + 0.5 * omega * np.cos(theta)) ** 2 + (0.5 * omega * np.sin(theta)) ** 2
    energy = (1.5 * v**2 + 0.5 * bob + 39.24 * x**2) / 2 - 0.25 * 9.81 * np.cos(theta)
    assert (x[-1], theta[-1]) == pytest.approx((-0.04532997, -0.65190145), abs=2e-7)
    assert np.ptp(energy) < 1e-6


@pytest.mark.parametrize(
    ("degrees", "points"),
    [
        ((0, 0), (0.3, 0, 0.5, 0)),
        ((0, 90), (0.3, 0, 0.3, 0.2)),
        ((90, -90), (0, 0.3, 0.2, 0.3)),
        ((30, 60), (0.2598, 0.15, 0.2598, 0.35)),
    ],
)
def test_the_arm_reports_its_elbow_and_hand(degrees, points):
    start = {f"theta{n}": f"{angle} deg" for n, angle in enumerate(degrees, 1)}
    result = cobond.run(system(arm=("TwoLinkArm", {"start": start})), stop_time=0.01, step=0.01)
    found = [result[f"arm.{name}"][0] for name in ("elbow_x", "elbow_y", "hand_x", "hand_y")]
    assert found == pytest.approx(points, abs=1e-5)


def test_the_arm_is_held_level_by_its_static_torques_and_falls_without_them():
    torques = {"arm.shoulder.tau": 3.4335, "arm.elbow.tau": 0.4905}
    held = run(system(arm=("TwoLinkArm", {}), inputs=torques), 0.5)
    free = run(system(arm=("TwoLinkArm", {})), 0.5)
    assert_allclose([held["arm.theta1"], held["arm.theta2"]], 0, atol=1e-12)
    assert (free["arm.theta1"][-1], free["arm.theta2"][-1]) == pytest.approx(
        (-2.76817563, 0.26722604), abs=2e-7
    )


def test_the_arm_with_payload_and_friction_obeys_virtual_work():
    def rates(t, state):
        theta, omega = state.reshape(2, 2)
        return [*omega, *arm_accelerations(theta, omega, -omega * [0.05, 0.02], payload=0.4)]

    result = run(system(arm=("TwoLinkArm", {"m_hand": 0.4, "b1": 0.05, "b2": 0.02})), 0.5)
    found = [result[f"arm.{name}"][-1] for name in ("theta1", "theta2", "omega1", "omega2")]
    assert found == pytest.approx(advance(rates, 0, 0.5, np.zeros(4)), abs=1e-5)


def test_at_the_critical_current_the_temperature_rises_in_a_straight_line():
    result = cobond.run("thermal_runaway", set={"current": 150**0.5})
    assert_allclose(result["body.T"], 293.15 + 5 * result.time, atol=3e-3)


def test_the_circuit_and_the_oscillator_share_one_trajectory():
    result = cobond.run("analogy", tolerance=1e-8)
    assert_allclose(result["inductor.i"], result["mass.v"], atol=1e-6)
    assert_allclose(result["capacitor.u"], result["spring.F"], atol=1e-5)


@pytest.mark.parametrize(
    ("model", "name", "value"),
    [
        ("Mass", "m", -1.0),
        ("Winding", "L", 0.0),
        ("Drum", "r", 0.0),
        ("ThermalNode", "T_ambient", "-300 degC"),
    ],
)
def test_a_non_physical_parameter_is_refused_by_name(model, name, value):
    with pytest.raises(cobond.InputError, match=rf"part\.(parameters\.)?{name}\b"):
        run(system(part=(model, {name: value})))


def test_a_block_sticks_below_its_breakaway_force_and_slides_above_it():
    scenario = system(
        "block.flange push.flange contact.b",
        block=("Mass", {"m": 2.0}),
        push=("ForceSource", {}),
        contact=("StickingFriction", {"F_c": 4.0, "peak": 1.5, "v_s": 1e-3}),
        inputs={"push.F": "min(t, 5.5) + 2.5 * (t >= 100) - 8 * (t >= 102)"},
    )
    x = run(scenario, 110.0, output_interval=1.0)["block.x"]
    assert x[10:100] == pytest.approx(5.5e-6, rel=1e-4)
    # It gains 2 m/s² for 2 s, and loses as much until it stops.
    assert x[[102, 104, 110]] == pytest.approx([4, 8, 8], rel=2e-3)


def test_a_clutch_locks_two_wheels_and_keeps_their_momentum():
    scenario = system(
        "fast.shaft clutch.a",
        "slow.shaft clutch.b",
        fast=("Inertia", {"J": 1.0, "start": {"w": 100.0}}),
        slow=("Inertia", {"J": 3.0}),
        clutch=("Clutch", {"start": {"engagement": 0.5}}),
    )
    result = run(scenario, 3.0, output_interval=1.0)
    assert result["fast.w"] == pytest.approx([100, 50, 25, 25], rel=1e-6)
    assert result["slow.w"] == pytest.approx([0, 50 / 3, 25, 25], rel=1e-6)
    assert result.summary["energy"]["closure"] < 1e-6


def test_a_cell_follows_its_curve_behind_its_resistances():
    result = run(system(cell=("BatteryCell", {}), inputs={"cell.port.i": -100.0}), 1700.0)
    soc = 1 - result.time / 1800
    ocv = np.interp(soc, (0.0, 0.1, 0.5, 0.9, 1.0), (3.0, 3.45, 3.7, 4.05, 4.2))
    assert_allclose(result["cell.port.u"], ocv - 0.2 + 0.1 * np.exp(-result.time / 20), atol=1e-6)


@pytest.mark.parametrize("duty", [-1.0, 0.0, 0.3, 1.0])
def test_a_modulator_is_on_for_its_duty(duty):
    scenario = system(pwm=("PWM", {"period": 0.1, "start": {"duty": duty}}), mass=("Mass", {}))
    scenario.connect("pwm.y", "mass.flange.F", gain=1.0)
    assert run(scenario, 2.0)["mass.v"][-1] == pytest.approx(2 * max(duty, 0), abs=1e-9)
