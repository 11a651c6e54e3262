"""Exported systems: valid, right in cobond and FMPy, and right in other people's masters."""

import functools
import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import fmpy
import numpy as np
import pytest
from fmpy.validation import validate_fmu
from lxml import etree

import cobond
from cobond.analysis.reference.monolithic import solve_reference
from cobond.cli import main
from cobond.results.error import deviation
from cobond.scenario.build import build_system
from cobond_fmus.export.compiler import find_compiler
from support import foreign
from support.optional import need

PEERS = Path(foreign.__file__).with_name("peers.py")
SCHEMAS = Path(fmpy.__file__).parent / "ssp" / "schema"
CHANGES = {"stop_time": 2.0, "set": {"cart.m": 0.3, "copper.T": "60 degC"}}
NAMES = ["cart.x", "cart.theta", "copper.T", "winding.i"]


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    need(find_compiler(), "needs a C compiler")
    folder = tmp_path_factory.mktemp("exported")

    @functools.cache
    def export(ending, fmi):
        return cobond.export("motor_cart", folder / f"cart{fmi}{ending}", fmi=fmi, **CHANGES)

    return export


@pytest.fixture(scope="module")
def reference():
    system = build_system("motor_cart", record=NAMES, **CHANGES)
    return solve_reference(system, np.linspace(0, 2, 11))


def worst_error(result, original, prefix=""):
    np.testing.assert_allclose(result.time, original.time)
    return max(deviation(result.time, result[prefix + n], original[n]).error for n in original)


def check_schema(path):
    with zipfile.ZipFile(path) as archive:
        root = etree.fromstring(archive.read("SystemStructure.ssd"))
    assert root.get("version") == "1.0"
    etree.XMLSchema(file=SCHEMAS / "SystemStructureDescription.xsd").assertValid(root)
    for values in root.iter("{*}ParameterSet"):
        etree.XMLSchema(file=SCHEMAS / "SystemStructureParameterValues.xsd").assertValid(values)
    return root


@functools.cache
def is_installed(tool):
    module = {"ecospy": "ecospy.EcosSimulation", "libcosimpy": "libcosimpy.CosimExecution"}[tool]
    return not subprocess.run([sys.executable, "-c", f"import {module}"]).returncode


def error_in(tool, path, step, reference, prefix=""):
    need(is_installed(tool), f"needs {tool}")
    names = [prefix + name for name in NAMES]
    done = subprocess.run(
        [sys.executable, PEERS, tool, path, str(step), "2", *names],
        capture_output=True,
        text=True,
        cwd=path.parent,
        env={**os.environ, "TMPDIR": str(path.parent)},
        timeout=300,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    rows = np.array(json.loads(done.stdout.partition("ROWS")[2].splitlines()[0]))
    return (np.abs(rows - reference[1:]).max(axis=0) / np.ptp(reference, axis=0)).max()


@pytest.mark.parametrize(("tool", "fmi"), [("ecospy", 2), ("ecospy", 3), ("libcosimpy", 2)])
def test_a_peer_converges_on_our_reference_at_first_order(exported, reference, tool, fmi):
    coarse, fine = (error_in(tool, exported(".ssp", fmi), h, reference) for h in (1e-3, 2.5e-4))
    assert fine < 5e-3
    assert coarse / fine == pytest.approx(4, rel=0.15)


@pytest.mark.parametrize(("tool", "fmi"), [("ecospy", 2), ("ecospy", 3), ("libcosimpy", 2)])
def test_a_peer_runs_the_single_fmu_without_coupling_error(exported, reference, tool, fmi):
    assert error_in(tool, exported(".fmu", fmi), 0.1, reference, "fmu.") < 1e-5


@pytest.mark.parametrize("fmi", [2, 3])
def test_our_import_of_our_ssp_gives_the_original_result(exported, fmi):
    check_schema(exported(".ssp", fmi))
    original, result = cobond.run("motor_cart", **CHANGES), cobond.run(exported(".ssp", fmi))
    assert result.names == original.names
    assert result.system.settings == original.system.settings
    assert worst_error(result, original) < original.system.settings.tolerance
    assert result.warnings == []


@pytest.mark.parametrize("fmi", [2, 3])
def test_the_single_fmu_is_valid_and_starts_from_the_scenarios_values(exported, reference, fmi):
    path = str(exported(".fmu", fmi))
    assert validate_fmu(path) == []
    starts = {v.name: v.start for v in fmpy.read_model_description(path).modelVariables}
    assert (float(starts["cart.m"]), float(starts["copper.T"])) == (0.3, 333.15)
    rows = fmpy.simulate_fmu(path, output_interval=0.2, output=NAMES, relative_tolerance=1e-9)
    np.testing.assert_allclose([rows[name] for name in NAMES], reference.T, rtol=1e-6, atol=1e-6)


def test_junctions_groups_and_events_survive(tmp_path):
    scenario = cobond.load("duty_cycle")
    scenario.data.pop("checks")
    scenario.data["groups"] = {"drive": ["battery", "bridge", "winding"]}
    changes = {"stop_time": 0.4, "output_interval": 0.007, "set": {"schedule.period": 0.25}}
    changes["record"] = ["rotor.w", "housing.T", "converter.shaft.tau"]
    path = cobond.export(scenario, tmp_path / "duty.ssp", **changes)
    assert "sum_rotor_shaft_tau" in [e.get("name") for e in check_schema(path).iter("{*}Component")]
    assert worst_error(cobond.run(path), cobond.run(scenario, **changes)) < 1e-5


SOURCES = [
    {"formula": "where(t % 0.5 < 0.001, 1000, 0)"},
    {"formula": "floor(3 * sin(5 * t)) + ceil(2 * t) - floor(7 * (t % 0.3))"},
    {"formula": "sign(cos(9 * t)) * (0.2 < t <= 0.9 or not t < 1.4) + (floor(t) == 1)"},
    {"formula": "clip(t^2, 0.3, 1) / sqrt(2 + t) + abs(atan2(t - 1, 2)) - log10(3 + t) * 2^-t"},
    {"table": "u.csv"},
    {"table": "u.csv", "interpolation": "hold"},
    {"table": "short.csv", "repeat": True},
    {"table": "short.csv", "repeat": True, "interpolation": "hold"},
]


@pytest.mark.parametrize("start", [0.0, 0.613])
def test_formulas_and_tables_keep_their_every_jump(tmp_path, start):
    need(find_compiler(), "needs a C compiler")
    (tmp_path / "u.csv").write_text("t,u\n0.1,1\n0.7,3\n0.7,-2\n0.701,50\n0.702,0\n2,1\n")
    (tmp_path / "short.csv").write_text("t,u\n0,1\n0.1,3\n0.1,-2\n0.3,5\n")
    experiment = {"start_time": start, "stop_time": 1.9, "output_interval": 0.0737}
    scenario = cobond.Scenario({"experiment": experiment}, name="driven", folder=tmp_path)
    for n, source in enumerate(SOURCES):
        scenario.add(f"m{n}", "Mass").drive(f"m{n}.flange.F", **source)
    system = build_system(scenario, record=["*.v", "*.flange.F"])
    result = cobond.run(cobond.export(scenario, tmp_path / "one.fmu"), tolerance=1e-9)
    # The reference integrates the sources themselves, from breakpoint to breakpoint.
    for column, values in zip(system.columns, solve_reference(system, result.time).T, strict=True):
        found = result[f"one.{column.name}"]
        np.testing.assert_allclose(found[1:], values[1:], atol=1e-6, err_msg=column.name)
    for time in (start + 0.31, start - 0.31):
        moved = cobond.run(tmp_path / "one.fmu", start_time=time, stop_time=time + 0.5)
        for drive in system.drives:
            found = moved[f"one.{drive.target.member}.flange.F"]
            np.testing.assert_allclose(found, list(map(drive.source, moved.time)), atol=1e-9)


def test_foreign_fmus_keep_their_values_units_and_steps(tmp_path):
    scenario = foreign.scenario(
        {
            "lag": {**foreign.part(foreign.lag(tmp_path / "lag", 2), {"x": 3.0}), "step": 0.01},
            "box": foreign.part(foreign.oscillator(tmp_path / "box", 3), k=4.0, gear=None),
            "pusher": {"model": "VelocitySource"},
            "types": foreign.part(foreign.passer(tmp_path / "types")),
        },
        [("lag.x", "box.u"), ("box.v", "pusher.v")],
        inputs={"types.Int32_in": -7, "types.Boolean_in": True, "types.String_in": 'a<"é'},
    )
    scenario["experiment"]["record"] = ["lag.x", "pusher.flange.v", "types.length", "*.Int32_out"]
    path = cobond.export(scenario, tmp_path / "mixed.ssp")
    check_schema(path)
    original, result = cobond.run(scenario), cobond.run(path)
    assert [m.step for m in result.system.members] == [0.01, None, None, None]
    assert result.system.links == original.system.links
    assert worst_error(result, original) < 1e-12
    scenario["inputs"] = {"types.array_in": [1.0, 2.0]}
    before = path.read_bytes()
    with pytest.raises(cobond.InputError, match=r"array_in is an array"):
        cobond.export(scenario, path)
    with pytest.raises(cobond.InputError, match="is what the system is read from"):
        cobond.export(path, path)
    assert path.read_bytes() == before


def test_the_command_says_what_it_cannot_write(tmp_path, capfd):
    need(find_compiler(), "needs a C compiler")
    assert main(["export", "motor_cart", "--out", str(tmp_path / "cart.zip")]) == 2
    assert "End it in .ssp or .fmu" in capfd.readouterr().err
    (tmp_path / "fall.toml").write_text(
        '[experiment]\nstop_time = 1\nstop_when = "m.x > 1"\n[components.m]\nmodel = "Mass"'
    )
    assert main(["export", str(tmp_path / "fall.toml"), "--out", str(tmp_path / "fall.fmu")]) == 0
    assert "has no stop_when" in capfd.readouterr().err
