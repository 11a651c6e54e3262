import json
import math
from dataclasses import replace

import pytest

import cobond
from cobond.importer.description import Extensions
from cobond.process.run import simulate
from cobond.results.energy import ledger
from cobond.scenario.build import build_system


def ledger_of(system):
    outcome = simulate(system, lambda rows: None)
    assert outcome.status == "done", outcome.message
    return json.loads(json.dumps(ledger(system, outcome), allow_nan=False))


def braking(**data):
    """A mass of 2 kg at 3 m/s against a damper of 4 N s/m, for one second."""
    scenario = cobond.Scenario({"experiment": {"stop_time": 1.0}, **data})
    scenario.add("mass", "Mass", parameters={"m": 2}, start={"v": 3})
    return scenario.add("drag", "Damper", parameters={"d": 4}).bond("mass.flange", "drag.b")


LOST = 9 * (1 - math.exp(-4))


@pytest.mark.parametrize("backend", [None, "python"])
@pytest.mark.parametrize("groups", [{}, {"both": ["mass", "drag"]}])
def test_a_damper_dissipates_what_the_mass_loses(groups, backend):
    found = ledger_of(build_system(braking(groups=groups), tolerance=1e-7, backend=backend))
    mass, drag = found["components"]["mass"], found["components"]["drag"]
    figures = [-mass["stored"], -mass["ports"]["flange"], drag["ports"]["b"], drag["dissipated"]]
    assert [*figures, found["moved"]] == pytest.approx([LOST] * 5, rel=1e-5)
    assert len(found["bonds"]) == (0 if groups else 1)
    assert found["closure"] < 1e-5


def test_held_inputs_make_energy_in_proportion_to_the_step():
    coarse, fine = (
        ledger_of(build_system(braking(), step=step, degree=0, scheme="jacobi"))
        for step in (0.002, 0.001)
    )
    assert coarse["bonds"][0]["created"] == pytest.approx(2 * fine["created"], rel=0.05)
    assert coarse["stored"] + coarse["dissipated"] == pytest.approx(coarse["created"], rel=1e-4)
    assert coarse["closure"] > 1e-3


def test_an_fmu_without_meters_lies_beyond_the_boundary():
    system = build_system(braking(), tolerance=1e-7)
    mass, drag = system.members
    outcome = simulate(system, lambda rows: None)
    foreign = replace(drag, fmu=replace(drag.fmu, extensions=Extensions()))
    found = ledger(replace(system, members=(mass, foreign)), outcome)
    assert (found["unmetered"], found["bonds"][0]["created"]) == (["drag"], None)
    assert found["boundary"] == pytest.approx(-LOST, rel=1e-5)
    assert ledger(replace(system, members=(foreign,), bonds=()), outcome) is None


def test_a_wall_produces_entropy():
    scenario = cobond.Scenario({"experiment": {"stop_time": 10.0}})
    scenario.add("wall", "ThermalResistance", parameters={"R_th": 0.1})
    found = ledger_of(build_system(scenario.drive("wall.a.T", 293.15).drive("wall.b.T", 273.15)))
    assert found["components"]["wall"]["entropy"] == pytest.approx(2000 / 273.15 - 2000 / 293.15)


@pytest.mark.parametrize("name", sorted(cobond.examples()))
def test_the_ledger_of_every_shipped_scenario_closes(name):
    system = build_system(name, tolerance=1e-6)
    found = ledger_of(system)
    if found is None:
        assert not any(member.ports for member in system.members)
    else:
        assert found["closure"] < 1e-4
