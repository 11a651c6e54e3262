"""The compiled solver for one model-exchange FMU. The solver in Python is its oracle."""

import ctypes
import re
import subprocess
import sys

import numpy as np
import pytest

import cobond
from cobond.importer.adapter import structures
from cobond.importer.adapter.sparsity import sparsity_of
from cobond_fmus.export.compiler import find_compiler
from cobond_fmus.export.native.binary import solver_options
from support import hybrid
from support.foreign import oscillator, part, scenario
from support.optional import need

HEADER = structures.SOURCE.with_suffix(".h")


@pytest.fixture(autouse=True)
def compiler():
    return need(find_compiler(), "needs a C compiler")


def own(model, stop_time, **parameters):
    component = {"model": f"{hybrid.FILE}:{model}", "interface": "model-exchange"}
    return scenario({"m": component | {"parameters": parameters}}, stop_time=stop_time)


def test_the_header_repeats_what_python_defines_and_the_source_has_no_warnings(compiler, tmp_path):
    def listed(name):
        return re.findall(r"\w+", re.search(rf"enum {name} {{(.*?)}}", HEADER.read_text(), re.S)[1])

    assert listed("Type")[:-1] == list(structures.TYPES)
    calls = listed("Call")
    assert calls[: calls.index("GETTERS")] == list(structures.CALLS[: -2 * len(structures.TYPES)])
    kinds = [k for k in vars(structures).values() if isinstance(k, type) and hasattr(k, "_fields_")]
    claims = [f"sizeof({kind.__name__}) == {ctypes.sizeof(kind)}" for kind in kinds] + [
        f"offsetof({kind.__name__}, {name}) == {getattr(kind, name).offset}"
        for kind in kinds
        for name, _ in kind._fields_
    ]
    assert len(kinds) == 8
    checks = "".join(f"typedef char claim{n}[{c} ? 1 : -1];\n" for n, c in enumerate(claims))
    (tmp_path / "check.c").write_text(f'#include "{structures.SOURCE}"\n{checks}')
    strict = ["-Wall", "-Wextra", "-Werror", "-fsyntax-only"]
    compiler.run([*strict, *solver_options(), "check.c"], tmp_path)


@pytest.mark.parametrize("fmi", [2, 3])
@pytest.mark.parametrize("options", [{"tolerance": 1e-7}, {"step": 0.05}])
def test_it_agrees_with_the_solver_in_python_through_all_kinds_of_events(tmp_path, fmi, options):
    events = {"floor": 1, "period": 0.13, "mark": 1.01}
    ball = part(oscillator(tmp_path, fmi), {"x": 1.0, "v": 1.0}, g=8, k=3, d=0.1, **events)
    system = scenario({"m": ball}, inputs={"m.u": {"formula": "sin(3 * t)"}}, stop_time=2.0)
    compiled, oracle = (cobond.run(system, engine=e, **options) for e in ("kernel", "fmpy"))
    assert [oracle[f"m.{name}"][-1] for name in ("bounces", "ticks", "marked")] == [3, 15, 1]
    for name in ("x", "v", "bounces", "ticks", "marked"):
        assert compiled[f"m.{name}"] == pytest.approx(oracle[f"m.{name}"], abs=1e-6)


@pytest.mark.parametrize("tolerance", [1e-3, 1e-9])
def test_its_tolerance_follows_the_masters(tmp_path, tolerance):
    """Each step spans several periods, so that all of the error is the solver's."""
    system = scenario({"m": part(oscillator(tmp_path, 2), {"x": 1.0}, k=1e6)})
    result = cobond.run(system, tolerance=tolerance, record=["m.x"])
    error = abs(result["m.x"] - np.cos(1e3 * result.time)).max() / 2
    assert 1e-4 * tolerance < error < tolerance
    assert result.summary["error_estimate"] > error / 3


@pytest.mark.parametrize("fmi", [2, 3])
def test_a_stiff_fmu_is_asked_for_its_directional_derivatives(tmp_path, fmi):
    stiff = part(oscillator(tmp_path, fmi, nominal=1), {"x": 1.0, "v": -1.0}, k=1e6, d=1e6 + 1)
    record = ["m.x", "m.rate_calls", "m.slope_calls"]
    result = cobond.run(scenario({"m": stiff}), step=0.05, record=record)
    assert result["m.x"] == pytest.approx(np.exp(-result.time), abs=1e-8)
    # An explicit method would need two million.
    assert 0 < result["m.slope_calls"][-1] < result["m.rate_calls"][-1] < 5000


def test_a_state_far_below_its_nominal_is_followed_less_closely(tmp_path):
    def calls(nominal):
        folder = oscillator(tmp_path / str(nominal), 3, nominal=nominal)
        system = scenario({"m": part(folder, {"x": 1e-6}, k=1e3)})
        result = cobond.run(system, step=0.05, record=["m.x", "m.rate_calls"])
        assert result["m.x"] == pytest.approx(1e-6 * np.cos(1e3**0.5 * result.time), abs=1e-9)
        return result["m.rate_calls"][-1]

    assert calls(10) < calls(1) / 2


def test_a_rate_that_is_all_rounding_does_not_stall_it():
    result = cobond.run(own("Noise", 10.0), step=0.5, timeout=20)
    assert abs(result["m.nothing"]).max() < 1e-13


def test_a_brief_crossing_within_a_long_step_is_found():
    result = cobond.run(own("Crests", 10.0), step=0.5)
    assert result["m.count"][-1] == 32


def test_a_state_that_grows_without_bound_is_named():
    with pytest.raises(cobond.RunFailed, match=r"(?s)^m: the solver.*cannot go on: m\.x is"):
        cobond.run(own("Blowup", 2.0), step=0.1)


@pytest.mark.parametrize("engine", ["kernel", "fmpy"])
def test_friction_that_sticks_without_an_event_fails_at_once(tmp_path, engine):
    block = part(oscillator(tmp_path, 2), {"v": 1.0}, g=-0.5, friction=1.0)
    with pytest.raises(cobond.RunFailed, match=r"rate.* chatters") as failure:
        cobond.run(scenario({"m": block}, stop_time=5.0), engine=engine)
    assert failure.value.result.time[-1] == pytest.approx(2.0, abs=0.26)


def test_a_stiff_run_repeats_to_the_bit_from_a_snapshot():
    with cobond.Simulation(own("Robertson", 1e3)) as simulation:
        simulation.advance(10.0)
        snapshot, ends = simulation.snapshot(), []
        for _ in range(2):
            simulation.advance(390.0)
            ends.append([simulation.get(f"m.{name}") for name in "abc"])
            simulation.restore(snapshot)
    assert ends[0] == ends[1]
    # Hindmarsh's example for LSODE, at t = 400.
    assert ends[0] == pytest.approx([0.4505, 3.223e-6, 0.5495], rel=2e-4)


def test_the_colours_of_a_mesh_are_few_and_tell_its_entries_apart():
    cells = np.arange(400).reshape(20, 20)
    rows = tuple(
        frozenset({*cells[max(i - 1, 0) : i + 2, j].tolist(), *cells[i, max(j - 1, 0) : j + 2]})
        for i in range(20)
        for j in range(20)
    )
    found = sparsity_of(rows)
    assert found.colours.max() < 10
    for i, row in enumerate(rows):
        assert set(found.slopes[found.slopes[:, 1] == i, 3]) == row
        assert len(set(found.colours[list(row)])) == len(row)


def test_a_run_imports_no_scipy(tmp_path):
    system = scenario({"m": part(oscillator(tmp_path, 2), {"v": 1.0})})
    cobond.run(system)
    script = f"import cobond, sys; cobond.run({system!r}); sys.exit('scipy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
