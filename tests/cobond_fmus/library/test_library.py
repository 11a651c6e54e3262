"""Claims that hold for every component in the library."""

import importlib
import itertools
import random

import pytest

from cobond_fmus import Component, ModelError, library
from cobond_fmus.language import model_of
from cobond_fmus.language.component import contents_of
from cobond_fmus.library.__main__ import reference
from support.evaluation import evaluate, meters

WITH_PORTS = [name for name in library.NAMES if contents_of(getattr(library, name)).ports]

# How many ways of turning its ports each class must be solvable for; one where not listed.
CAUSALITIES = {
    **dict.fromkeys(("DCConverter", "Drum", "Gear", "Cylinder"), 2),
    **dict.fromkeys(("ThermalResistance", "Wall", "Convection", "Radiation"), 3),
    **dict.fromkeys(("Damper", "SpringDamper", "Friction", "ElasticBelt"), 3),
    **dict.fromkeys(("RotationalDamper", "RotationalSpringDamper", "RotationalFriction"), 3),
    **dict.fromkeys(("Restriction", "Orifice"), 3),
    **dict.fromkeys(("Series", "HydraulicSeries"), 4),
    **{"Resistor": 2, "HBridge": 2, "ThermoelectricJunction": 2, "Pump": 5},
}


def causalities(component):
    ports = contents_of(component).ports
    for choice in itertools.product(*(port.quantities for port in ports.values())):
        try:
            yield model_of(component, takes=zip(ports, choice, strict=True))
        except ModelError:
            continue


def random_point(model, generator):
    """Values of order one, so that no term of the balance hides behind another."""
    point = {parameter.name: generator.uniform(0.5, 1.0) for parameter in model.parameters}
    point |= {name: -point[name] for name in point if name.endswith("_min")}
    for variable in (*model.inputs, *model.states):
        is_temperature = variable.above is not None
        point[variable.name] = generator.uniform(*((290, 350) if is_temperature else (-2, 2)))
    return point


@pytest.mark.parametrize("name", WITH_PORTS)
def test_stored_energy_changes_by_port_power_less_dissipation(name):
    model = model_of(getattr(library, name))
    generator = random.Random(name)
    for _ in range(10):
        point = random_point(model, generator)
        values = evaluate(model, point)
        rates = meters(model, values)
        step = 1e-6
        before, later = (
            meters(
                model,
                evaluate(
                    model,
                    point
                    | {s.name: point[s.name] + h * values[f"der({s.name})"] for s in model.states},
                ),
            ).get("stored", 0)
            for h in (-step, step)
        )
        inflows = [rate for key, rate in rates.items() if key.startswith("inflow")]
        balance = sum(inflows) + rates.get("supplied", 0) - rates.get("dissipated", 0)
        scale = 1 + sum(map(abs, inflows))
        assert (later - before) / (2 * step) == pytest.approx(balance, abs=1e-6 * scale)
        assert rates.get("dissipated", 0) >= 0 or name in ("Ambient", "ThermalNode")
        assert (
            sum(rate for key, rate in rates.items() if key.startswith("entropy")) <= 1e-12
            or len(model.ports) == 1
        )


@pytest.mark.parametrize("name", WITH_PORTS)
def test_every_causality_describes_the_same_physics(name):
    component = getattr(library, name)
    default = model_of(component)
    point = random_point(default, random.Random(name))
    truth = evaluate(default, point)
    models = list(causalities(component))
    assert len(models) >= CAUSALITIES.get(name, 1)
    for model in models:
        given = (*model.parameters, *model.inputs, *model.states)
        values = evaluate(model, {variable.name: truth[variable.name] for variable in given})
        for result in (*(output.symbol for output in model.outputs), *model.derivatives):
            assert values[result.name] == pytest.approx(truth[result.name], rel=1e-6, abs=1e-9)


def test_the_registry_lists_every_public_class():
    defined = {
        name: module
        for module in set(library.NAMES.values())
        for name, value in vars(importlib.import_module(module)).items()
        if isinstance(value, type) and issubclass(value, Component)
        if value.__module__ == module and not name.startswith("_")
    }
    assert defined == library.NAMES


@pytest.mark.parametrize("name", library.NAMES)
def test_everything_is_described_and_what_cannot_be_negative_has_a_limit(name):
    model = model_of(getattr(library, name))
    positive = {"kg", "kg*m^2", "H", "F", "Ohm", "K", "J/K", "K/W", "m^2", "N/m", "N*s/m"}
    assert model.description
    for variable in (*model.parameters, *model.inputs, *model.states, *model.outputs):
        assert variable.description
        if variable.start is not None and variable.unit and variable.unit.name in positive:
            assert 0 in (variable.minimum, variable.above)


def test_the_reference_page_is_current(pytestconfig):
    page = (pytestconfig.rootpath / "docs/library.md").read_text(encoding="utf-8")
    assert page == reference(), "Run: python -m cobond_fmus.library > docs/library.md"
