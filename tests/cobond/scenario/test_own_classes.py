"""Classes that have no file of their own: those of a script, a notebook or a function."""

import linecache
import math
import signal
import subprocess
import sys

import numpy as np
import pytest

import cobond
from cobond_fmus import Discrete, Output, Parameter, Stepper
from cobond_fmus.library import Mass

CELL = """
from math import exp

import numpy as np

import cobond
from cobond_fmus import Component, Output, State, Stepper, constant, der

RATES = np.array([RATE])


def shrunk(value, span):
    return value * exp(-RATES[0] * span)


class Decay(Component):
    x = State(1.0)
    equations = (der(x) == -constant(RATES[0], "1/s") * x,)


class Stepped(Stepper):
    x = Output()

    def start(self, time):
        self.x = 1.0

    def step(self, time, step_size):
        self.x = shrunk(self.x, step_size)


scenario = cobond.Scenario().add("a", Decay).add("b", Stepped, step=0.25)
result = cobond.run(scenario, stop_time=1, output_interval=0.5, protected=True)
print(result["a.x"][-1], result["b.x"][-1])
"""


def test_a_script_runs_its_own_classes_and_is_itself_run_once(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(CELL.replace("[RATE]", "[1.0]"))
    done = subprocess.run([sys.executable, script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert list(map(float, done.stdout.split())) == pytest.approx([math.exp(-1)] * 2, abs=1e-5)


def test_a_cell_that_is_edited_and_run_again_gives_the_new_model(monkeypatch):
    names = {"__name__": "__main__"}
    for rate in (1.0, 2.0):
        text, name = CELL.replace("[RATE]", f"[{rate}]"), f"<cell {rate}>"
        # This is where IPython keeps a cell's source.
        monkeypatch.setitem(linecache.cache, name, (len(text), None, text.splitlines(True), name))
        exec(compile(text, name, "exec"), names)
        ends = [names["result"][signal][-1] for signal in ("a.x", "b.x")]
        assert ends == pytest.approx([math.exp(-rate)] * 2, abs=1e-5)


def test_a_local_subclass_keeps_what_it_inherits_and_has_its_reference():
    class Wagon(Mass):
        m = Parameter(2.0, "t")
        p = Output("kg*m/s")
        equations = (*Mass.equations, p == m * Mass.v)

    scenario = cobond.Scenario().add("wagon", Wagon).drive("wagon.flange.F", "1 kN")
    found = cobond.compare(scenario, stop_time=2)
    assert found.reference == "equations"
    assert [found.result[f"wagon.{name}"][-1] for name in "vp"] == pytest.approx([1, 2000])


def test_step_code_that_uses_what_cannot_be_copied_is_refused_by_name(tmp_path):
    class Logger(Stepper):
        def step(self, time, step_size):
            tmp_path.touch()

    with pytest.raises(cobond.InputError, match="Logger uses tmp_path"):
        cobond.Scenario().add("logger", Logger)


def pressing_ctrl_c():
    class Impatient(Stepper):
        count = Discrete(0.0)

        def step(self, time, step_size):
            self.count += 1
            if time >= 0.5:
                signal.raise_signal(signal.SIGINT)

    return cobond.Scenario().add("code", Impatient)


def test_step_code_under_a_tolerance_is_said_not_to_be_covered():
    def warned(**options):
        warnings = cobond.run(pressing_ctrl_c(), stop_time=0.25, **options).warnings
        return any("code is step code" in warning for warning in warnings)

    assert warned()
    assert not warned(step=0.125)
    assert not warned(set={"components.code.step": 0.125})


def test_ctrl_c_inside_a_python_fmu_is_an_interruption_and_no_failure(tmp_path):
    options = {"stop_time": 1, "step": 0.125, "output_interval": 0.125}
    with pytest.raises(KeyboardInterrupt):
        cobond.run(pressing_ctrl_c(), out=tmp_path, **options)
    assert '"status": "interrupted"' in (tmp_path / "summary.json").read_text()
    assert np.loadtxt(tmp_path / "result.csv", delimiter=",", skiprows=1)[-1].tolist() == [0.5, 4]
    with pytest.raises(KeyboardInterrupt), cobond.Simulation(pressing_ctrl_c(), **options) as run:
        run.advance(1)
    assert (run.finished, run.result.status) == (True, "interrupted")
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
