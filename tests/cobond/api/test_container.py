"""One FMU of black boxes, in other importers, against a plain run here."""

import json
import os
import subprocess
import sys
from pathlib import Path

import fmpy
import numpy as np
import pytest
from fmpy.fmi1 import FMICallException
from fmpy.validation import validate_fmu

import cobond
from support import foreign
from support.optional import need

NAMES = ["old.x", "lag.x", "slow.x", "types.Int16_out", "types.array_out[2]", "types.length"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("black boxes é")
    for fmi in (1, 2):
        foreign.lag(folder / f"lag{fmi}", fmi)
    foreign.passer(folder / "types", flags=["-DNO_EVENT_MODE"])
    return folder


def boxes(folder, **master):
    """FMI 1, 2 and 3, a gain, a sum, an own step, whole numbers, an array, text and a formula."""
    signals = [
        {"from": "old.x", "to": "lag.u", "gain": -2, "offset": 0.5},
        {"from": "slow.x", "to": "lag.u", "add": True},
        ["lag.x", "old.u"],
        ["lag.x", "types.array_in[2]"],
        ["types.steps", "types.Int16_in"],
        ["types.tally", "types.String_in"],
    ]
    return {
        "experiment": {"stop_time": 2, "output_interval": 0.2, "record": NAMES},
        "master": {"step": 0.02, **master},
        "components": {
            "old": {"fmu": str(folder / "lag1")},
            "lag": {"fmu": str(folder / "lag2")},
            "slow": {"fmu": str(folder / "lag2"), "step": 0.06},
            "types": {"fmu": str(folder / "types"), "parameters": {"size": 3}},
        },
        "connections": {"signals": signals},
        "inputs": {"slow.u": {"formula": "sin(3 * t) + (t > 0.7)"}, "types.Int32_in": 3},
    }


def in_fmpy(path, names, **options):
    rows = fmpy.simulate_fmu(str(path), output=names, output_interval=0.2, **options)
    return np.column_stack([rows[name] for name in names])


@pytest.mark.parametrize(("fmi", "scheme"), [(2, "jacobi"), (3, "gauss-seidel")])
def test_it_gives_in_fmpy_and_ecospy_what_plain_gives_here(folder, tmp_path, fmi, scheme):
    path = cobond.export(boxes(folder, scheme=scheme), folder / f"{fmi}.fmu", fmi=fmi)
    assert validate_fmu(str(path)) == []
    # A plain run ends with a short step of the slow member, so its last row is left out.
    plain = cobond.run(boxes(folder, scheme=scheme), plain=True).rows[:-1, 1:]
    assert plain[-1].all()
    np.testing.assert_allclose(in_fmpy(path, NAMES)[:-1], plain, atol=1e-12)
    np.testing.assert_allclose(cobond.run(path, step=0.2).rows[:-1, 1:], plain, atol=1e-12)
    has_ecospy = not subprocess.run([sys.executable, "-c", "import ecospy.lib"]).returncode
    need(has_ecospy, "needs ecospy")
    script, names = Path(foreign.__file__).with_name("peers.py"), [f"fmu.{n}" for n in NAMES[:3]]
    printed = subprocess.check_output(
        [sys.executable, script, "ecospy", path, "0.02", "2", *names],
        text=True,
        env={**os.environ, "TMPDIR": str(tmp_path)},
        timeout=300,
    )
    rows = json.loads(printed.partition("ROWS")[2].splitlines()[0])
    np.testing.assert_allclose(rows[:-1], plain[1:, :3], atol=1e-12)


def test_inputs_parameters_and_failures_pass_through_it(folder, capfd):
    scenario = {"components": {"a": {"fmu": str(folder / "lag2")}}, "experiment": {"stop_time": 2}}
    with pytest.warns(UserWarning, match=r"steps by 0\.0004 s and holds no tolerance"):
        path = cobond.export(scenario, folder / "one.fmu")
    found = in_fmpy(path, ["a.x"], start_values={"a.u": 3})
    np.testing.assert_allclose(found[:, 0], 3 - 2 * np.exp(-np.linspace(0, 2, 11)), atol=1e-9)
    with pytest.raises(FMICallException):
        in_fmpy(path, ["a.x"], start_values={"a.fails": 1})
    assert "a: fmi2DoStep failed" in capfd.readouterr().out


def test_a_loop_that_passing_values_round_cannot_solve_is_solved(folder):
    """y = 3 (y - x), so y = 1.5 x."""
    gain = cobond.build("Gain", folder, fmi=2)
    scenario = cobond.Scenario({"experiment": {"stop_time": 2}, "master": {"step": 0.1}})
    scenario.add("a", fmu=folder / "lag2")
    scenario.add("g", fmu=gain, get_after_set=True)
    signals = [
        {"from": "g.y", "to": "g.u", "gain": 3},
        {"from": "a.x", "to": "g.u", "gain": -3, "add": True},
    ]
    path = cobond.export(scenario.changed({"connections.signals": signals}), folder / "loop.fmu")
    x, y = in_fmpy(path, ["a.x", "g.y"]).T
    np.testing.assert_allclose([x, y / 1.5], [np.exp(-np.linspace(0, 2, 11))] * 2, rtol=1e-9)


def test_what_cannot_be_nested_is_named(folder):
    scenario = {"components": {"o": {"fmu": str(foreign.oscillator(folder / "exchange", 2))}}}
    with pytest.raises(cobond.InputError, match="o runs as model-exchange, so it cannot be nested"):
        cobond.export(scenario, folder / "no.fmu")
