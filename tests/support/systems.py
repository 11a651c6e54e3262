"""Systems whose solutions are known independently of cobond."""

from pathlib import Path

import numpy as np
from scipy.linalg import expm

import cobond

_MODELS = Path(__file__).with_name("coupled_models.py")


def model(name):
    return f"{_MODELS}:{name}"


def blank(stop_time, rows=200, **experiment):
    experiment = {"stop_time": stop_time, "output_interval": stop_time / rows, **experiment}
    return cobond.Scenario({"experiment": experiment})


def error(values, exact):
    """As the manual defines it."""
    return np.abs(values - exact).max() / (max(np.ptp(exact), 1e-3 * np.abs(exact).max()) or 1)


class Linear:
    """A scenario beside the matrix of the same system, written out by hand."""

    def __init__(self, scenario, names, rates, start, offset=0.0):
        self.scenario, self.names, self.offset = scenario, names, offset
        self.rates, self.start = np.array(rates, float), np.array(start, float)

    def error(self, result):
        step = expm(self.rates * (result.time[1] - result.time[0]))
        states = [self.start]
        for _ in result.time[1:]:
            states.append(step @ states[-1])
        exact = np.array(states).T + self.offset
        return max(error(result[name], row) for name, row in zip(self.names, exact, strict=False))


def chain(masses, stiffnesses, dampings, speeds, stop_time, tag="", scenario=None):
    """Masses in a row from a wall. With `tag` and `scenario`, it is added to another system."""
    scenario, count = scenario or blank(stop_time, 1000), len(masses)
    rates = np.zeros((2 * count, 2 * count))
    for n, (m, k, d, v) in enumerate(zip(masses, stiffnesses, dampings, speeds, strict=True)):
        scenario.add(f"m{tag}{n}", "Mass", parameters={"m": m}, start={"v": v})
        scenario.add(f"k{tag}{n}", "SpringDamper", parameters={"k": k, "d": d})
        slip = np.zeros(2 * count)
        slip[n] = 1
        if n:
            slip[n - 1] = -1
        force = d * slip + k * np.eye(2 * count)[count + n]
        rates[count + n] = slip
        rates[:count] -= np.outer(slip[:count] / masses, force)
    for n in range(count):
        beyond = [f"k{tag}{n + 1}.a"] * (n + 1 < count)
        scenario.bond(f"m{tag}{n}.flange", f"k{tag}{n}.b", *beyond)
    names = [f"m{tag}{n}.v" for n in range(count)] + [f"k{tag}{n}.s" for n in range(count)]
    return Linear(scenario, names, rates, [*speeds, *[0] * count])


def random_chain(random):
    count = int(random.integers(2, 6))
    masses, stiffnesses = 10 ** random.uniform(-1, 1, count), 10 ** random.uniform(1, 3, count)
    speeds = random.normal(size=count) * (np.arange(count) == random.integers(count))
    return chain(masses, stiffnesses, 10 ** random.uniform(-2, 0, count), speeds, 5.0)


def random_tank(random):
    """A charged capacitor, with inductors and a resistor across it."""
    scenario, count = blank(0.1, 1000), int(random.integers(1, 4))
    capacitance, resistance = 10 ** random.uniform(-5, -3), 10 ** random.uniform(1, 4)
    inductances, voltage = 10 ** random.uniform(-3, -1, count), 10 ** random.uniform(-3, 3)
    scenario.add("c", "Capacitor", parameters={"C": capacitance}, start={"u": voltage})
    scenario.add("r", "Resistor", parameters={"R0": resistance})
    for n, inductance in enumerate(inductances):
        scenario.add(f"l{n}", "Inductor", parameters={"L": inductance})
    scenario.bond("c.port", "r.port", *(f"l{n}.port" for n in range(count)))
    rates = np.zeros((count + 1, count + 1))
    rates[0], rates[1:, 0] = -1 / capacitance, 1 / inductances
    rates[0, 0] /= resistance
    names = ["c.u", *(f"l{n}.i" for n in range(count))]
    return Linear(scenario, names, rates, [voltage, *[0] * count])


def random_heat(random):
    """A tree of heat capacities at room temperature, but for one hot one."""
    scenario, count = blank(600.0, 1000), int(random.integers(3, 7))
    capacities, rates = 10 ** random.uniform(0, 3, count), np.zeros((count, count))
    ports = [[f"c{n}.heat"] for n in range(count)]
    for n, capacity in enumerate(capacities):
        start = {"T": 293.15 + 80 * (n == 0)}
        scenario.add(f"c{n}", "HeatCapacity", parameters={"m": 1, "c": capacity}, start=start)
        if n:
            other, resistance = int(random.integers(n)), 10 ** random.uniform(-1, 1)
            scenario.add(f"r{n}", "ThermalResistance", parameters={"R_th": resistance})
            ports[other].append(f"r{n}.a")
            ports[n].append(f"r{n}.b")
            drop = np.eye(count)[other] - np.eye(count)[n]
            rates -= np.outer(drop / capacities, drop) / resistance
    for bond in ports:
        scenario.bond(*bond)
    names = [f"c{n}.T" for n in range(count)]
    return Linear(scenario, names, rates, [80, *[0] * (count - 1)], offset=293.15)
