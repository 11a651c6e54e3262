import ctypes
import functools
import gc
import math
import subprocess
import sys
from pathlib import Path

import fmpy
import pytest
from fmpy.fmi1 import FMICallException
from fmpy.validation import validate_fmu

from cobond_fmus import library
from cobond_fmus.export import build
from cobond_fmus.export.compiler import find_compiler
from cobond_fmus.language import model_of
from support import hybrid, python_fmus
from support.optional import need
from support.python_fmus import Driver


@pytest.fixture(scope="module", params=[3, 2])
def fmi(request):
    return request.param


@pytest.fixture(scope="module")
def unpacked(fmi, tmp_path_factory):
    @functools.cache
    def make(component):
        folder = tmp_path_factory.mktemp("python") / "with space"
        return Path(fmpy.extract(build(model_of(component), folder, "python", fmi), folder / "fmu"))

    return make


@pytest.mark.parametrize("component", [library.Winding, library.SampledPID, hybrid.Ball])
def test_it_is_valid_and_rebuilds_identically(component, fmi, tmp_path):
    first, second = (build(model_of(component), tmp_path / n, "python", fmi) for n in "ab")
    assert validate_fmu(str(first)) == []
    assert first.read_bytes() == second.read_bytes()


def test_locked_rotor_current_rises_exponentially_in_each_instance(unpacked):
    folder = unpacked(library.Winding)
    with Driver(folder, {"supply.u": 12}) as a, Driver(folder, {"supply.u": 6, "R0": 1}) as b:
        for _ in range(5):
            a.step(2e-3)
            b.step(2e-3)
        assert (a["i"], b["i"]) == pytest.approx([6 - 6 * math.exp(-2), 6 - 6 / math.e], rel=1e-7)
        assert a["cobond.inflow.supply"] == pytest.approx(0.36 * (1 + math.exp(-2)), rel=1e-7)
        assert a["der(i)"] == pytest.approx(1200 * math.exp(-2), rel=1e-6)
        a.set({"heat.T": 343.15})
        assert a["R"] == pytest.approx(2.4)


def test_many_instances_leave_nothing_behind(unpacked):
    path = sys.path.copy()
    for _ in range(30):
        with Driver(unpacked(hybrid.Tracker)) as fmu:
            fmu.step(1e-12)
            assert fmu["x"] == pytest.approx(1e-12, rel=1e-9, abs=0)
            fmu.fmu.reset()
    gc.collect()
    assert sys.path == path
    assert not [
        o
        for o in gc.get_objects()
        if repr(type(o)).startswith("<class 'cobond_Tracker") and type(o).__name__ == "Model"
    ]


def test_a_step_consumes_the_slopes_of_its_inputs(unpacked):
    with Driver(unpacked(hybrid.Chain), {"u": 1}) as fmu:
        fmu.set({"cobond.u.slope_1": 2, "cobond.u.slope_2": 6, "cobond.u.slope_3": 24})
        fmu.step(1.0)
        assert (fmu["u"], fmu["a"], fmu["cobond.u.slope_1"]) == pytest.approx([10, 4, 0])
        fmu.step(1.0)
        assert fmu["a"] == pytest.approx(14)


def test_a_restored_state_repeats_exactly_also_after_serialisation(unpacked):
    def course():
        fmu.time = 0.3
        return [
            (fmu.step(0.3), fmu["x"], fmu["cobond.event_time"], fmu["cobond.dissipated"])
            for _ in range(4)
        ]

    with Driver(unpacked(hybrid.Ball)) as fmu:
        fmu.step(0.3)
        state = fmu.call("getFMUState")
        data = fmu.call("serializeFMUState", state)
        first = course()
        assert [row[2] for row in first[:2]] == pytest.approx([*hybrid.impact_times(1), -1e308])
        for saved in (state, state, fmu.call("deserializeFMUState", data)):
            fmu.call("setFMUState", saved)
            assert course() == first
        fmu.call("setFMUState", fmu.call("deserializeFMUState", data[:-9]))
        with pytest.raises(FMICallException):
            fmu.step(0.1)
        assert "damaged" in fmu.log[-1]


def test_a_state_pointer_can_be_used_again_without_a_leak(unpacked, fmi):
    need(sys.platform == "linux" and find_compiler(), "the loader needs Linux and a C compiler")
    with Driver(unpacked(hybrid.Tracker)) as fmu:
        get = getattr(fmu.fmu, "fmi3GetFMUState" if fmi == 3 else "fmi2GetFMUstate")
        state = fmu.call("getFMUState")
        gc.collect()
        before = len(gc.get_objects())
        for _ in range(1000):
            get(fmu.fmu.component, ctypes.byref(state))
        gc.collect()
        assert len(gc.get_objects()) < before + 100
        fmu.step(1.0)
        fmu.call("setFMUState", state)
        assert fmu["x"] == 0
        for _ in range(2):
            fmu.call("freeFMUState", state)
            assert state.value is None


def test_a_call_that_is_not_offered_does_not_end_the_process(unpacked, fmi):
    need(sys.platform == "linux" and find_compiler(), "the loader needs Linux and a C compiler")
    with Driver(unpacked(hybrid.Tracker)) as fmu:
        if fmi == 3:
            fmu.fmu.fmi3EvaluateDiscreteStates(fmu.fmu.component)
        with pytest.raises(FMICallException):
            fmu.fmu.getFloat32([0]) if fmi == 3 else fmu.fmu.cancelStep()


def test_it_documents_what_it_needs_and_whose_code_it_holds(unpacked):
    folder = unpacked(hybrid.Tracker)
    assert not fmpy.read_model_description(folder).coSimulation.needsExecutionTool
    assert "SciPy" in (folder / "documentation/externalDependencies.txt").read_text()
    notices = {path.name: path.read_text() for path in folder.glob("documentation/licenses/*")}
    entry = notices.pop("license.txt")
    assert all(name in entry for name in notices)
    for words in ("MIT License", "Mozilla Public License", "Redistributions in binary form"):
        assert any(words in text for text in notices.values())


def test_a_clock_ticks_at_the_start_and_on_a_steps_very_end(unpacked):
    with Driver(unpacked(library.SampleHold), {"u": 5, "period": 0.1}) as fmu:
        assert (fmu["y"], fmu["cobond.next_event_time"]) == (5, 0.1)
        for n in range(1, 21):
            fmu.set({"u": n})
            fmu.step(0.05)
            assert fmu["y"] == (n - n % 2 or 5)
            assert fmu["cobond.event_time"] == pytest.approx(-1e308 if n % 2 else n / 20)


def test_a_late_start_is_honoured(unpacked):
    with Driver(unpacked(library.SampleHold), {"u": 5, "period": 1}, start=1e5 + 0.5) as fmu:
        fmu.step(0.25)
        assert (fmu["y"], fmu["cobond.next_event_time"]) == (0, 1e5 + 1)


def test_switches_follow_an_input_between_steps(unpacked):
    with Driver(unpacked(library.Limiter)) as fmu:
        fmu.set({"u": 7})
        assert fmu["y"] == 1
        fmu.set({"u": 0, "cobond.u.slope_1": -4})
        fmu.step(1.0)
        assert (fmu["y"], fmu["cobond.event_time"]) == pytest.approx([-1, 0.25])


def test_an_exception_reaches_the_importer_with_its_traceback(unpacked, fmi):
    with Driver(unpacked(hybrid.Draining)) as fmu:
        assert (fmu["ratio"], fmu["logistic"]) == (math.inf, 0)
        fmu.step(0.9)
        with pytest.raises(FMICallException) as failure:
            fmu.step(0.2)
    assert failure.value.status == {3: 3, 2: 4}[fmi]
    assert "Traceback" in fmu.log[-1]
    assert "sqrt(level" in fmu.log[-1]
    with Driver(unpacked(hybrid.Draining)) as fmu:
        fmu.step(0.75)
        assert fmu["gone"] == pytest.approx(7 / 12)


def test_an_output_that_becomes_undefined_fails_the_step(unpacked):
    with Driver(unpacked(hybrid.Root)) as fmu:
        fmu.set({"cobond.u.slope_1": 3})
        fmu.step(1.0)
        assert fmu["y"] == 2
        fmu.set({"cobond.u.slope_1": -5})
        with pytest.raises(FMICallException):
            fmu.step(1.0)
    assert "sqrt(u" in fmu.log[-1]
    assert "slave.py" not in fmu.log[-1]


@pytest.mark.parametrize(
    ("values", "message"), [({"L": 0}, "L cannot be 0. Make it above 0."), ({"R": 1}, "can be set")]
)
def test_a_bad_value_is_refused(unpacked, values, message):
    with Driver(unpacked(library.Winding), values) as fmu, pytest.raises(FMICallException):
        fmu.step(0.1)
    assert message in fmu.log[-1]


def test_it_builds_without_a_compiler_and_runs_without_cobond(fmi, tmp_path, monkeypatch):
    monkeypatch.setenv("CC", "no-such-compiler")
    path = build(model_of(hybrid.Tracker), tmp_path, "python", fmi)
    script = (
        "import sys, fmpy\n"
        "for name in ('cobond', 'cobond_fmus', 'sympy', 'pint', 'pythonfmu', 'pythonfmu3'):\n"
        "    sys.modules[name] = None\n"
        "print(fmpy.simulate_fmu(sys.argv[1], stop_time=1, output_interval=0.1)['x'][-1])"
    )
    done = subprocess.run([sys.executable, "-c", script, path], capture_output=True, check=True)
    assert float(done.stdout) == pytest.approx(math.sin(1), rel=1e-7)


@pytest.fixture(scope="module")
def host(fmi, tmp_path_factory):
    compiler = need(sys.platform == "linux" and find_compiler(), "needs Linux and a C compiler")
    folder = tmp_path_factory.mktemp("host") / "é 100%"
    path = build(model_of(hybrid.Tracker), folder, "python", fmi)
    fmpy.extract(path, folder / "fmu")
    source = Path(python_fmus.__file__).with_name("python_host.c")
    compiler.run([source, "-o", "host", "-ldl"], folder)
    resources = folder / "fmu" / "resources"
    location = resources.as_uri() if fmi == 2 else f"{resources}/"
    command = [folder / "host", next(folder.glob("fmu/binaries/*/Tracker.so")), location]
    return lambda **variables: subprocess.run(
        command, env=variables, capture_output=True, text=True, check=False
    )


def test_an_importer_without_python_runs_it(host):
    done = host(PATH=str(Path(sys.executable).parent))
    assert done.returncode == 0, done.stderr
    assert list(map(float, done.stdout.split())) == pytest.approx([math.sin(1)] * 2, rel=1e-7)


def test_an_importer_is_told_when_there_is_no_python(host, tmp_path):
    done = host(PATH=str(tmp_path))
    assert done.returncode == 2
    assert "no Python was found" in done.stderr
    assert "COBOND_PYTHON" in done.stderr
