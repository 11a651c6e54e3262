"""The times that FMUs are told. The FMU here fails for a step beyond its stop time."""

import numpy as np
import pytest

import cobond
from support import quirks
from support.foreign import oscillator, part, scenario
from support.quirks import ROLLS_BACK, VARIES, driven

ENGINES = ["kernel", "fmpy"]
EVENTS = f'{ROLLS_BACK} hasEventMode="true"'


@pytest.mark.parametrize("can", [VARIES, ""])
@pytest.mark.parametrize("own_step", [None, 0.1])
def test_the_stop_time_is_told_and_kept_to_the_last_bit(tmp_path, can, own_step):
    folder = quirks.fmu(tmp_path, can=can, outputs="x seen")
    for stop_time in (0.3, 0.6, 0.7, 1.2):
        system = driven(folder, stop_time=stop_time, record=["m.x", "m.stop"])
        system["components"]["m"]["step"] = own_step
        system["components"]["other"] = part(folder)
        result = cobond.run(system, step=0.05 if own_step else 0.1)
        assert (result["m.stop"][-1], result["m.x"][-1]) == (stop_time, pytest.approx(stop_time))


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("options", [{"step": 0.01}, {"step": 0.01, "degree": 0}, {}])
@pytest.mark.parametrize("can", [EVENTS, 'hasEventMode="true"'])
def test_no_time_event_is_missed_by_rounding(tmp_path, can, options, engine):
    system = driven(quirks.fmu(tmp_path, can=can), stop_time=2.05, record=["m.ticks"], period=0.1)
    result = cobond.run(system, engine=engine, output_interval=0.01, **options)
    assert result["m.ticks"].tolist() == [row // 10 for row in range(206)]


def test_an_fmu_ends_the_run_at_its_last_successful_time(tmp_path):
    for engine in ENGINES:
        result = cobond.run(
            driven(quirks.fmu(tmp_path / engine), ends=0.33), step=0.1, engine=engine
        )
        assert result.time[-1] == pytest.approx(0.33)


@pytest.mark.parametrize("engine", ENGINES)
def test_time_is_passed_in_the_unit_of_the_independent_variable(tmp_path, engine):
    folder = quirks.fmu(tmp_path, can=EVENTS, time_unit="ms")
    system = driven(
        folder, "2 * t", stop_time=1.05, record=["m.x", "m.ticks", "m.stop"], period=100
    )
    result = cobond.run(system, engine=engine, step=0.05)
    assert result["m.x"][-1] == pytest.approx(1000 * 1.05**2)
    assert (result["m.ticks"][-1], result["m.stop"][-1]) == (10, pytest.approx(1050))


def test_input_derivatives_are_per_unit_of_that_time(tmp_path):
    can = f'{VARIES} canInterpolateInputs="true"'
    result = cobond.run(driven(quirks.fmu(tmp_path, 2, can, time_unit="h"), "t**2"), step=0.25)
    assert result["m.x"][-1] == pytest.approx(1 / 3 / 3600)


@pytest.mark.parametrize("fmi", [2, 3])
def test_so_are_the_derivatives_of_model_exchange(tmp_path, fmi):
    description = oscillator(tmp_path, fmi) / "modelDescription.xml"
    time = 'name="time" valueReference="99" causality="independent"'
    time = (
        f'<Float64 {time} unit="min"/>'
        if fmi == 3
        else (f'<ScalarVariable {time}><Real unit="min"/></ScalarVariable>')
    )
    text = description.read_text()
    description.write_text(text.replace("</ModelVariables>", f"{time}</ModelVariables>"))
    system = scenario({"m": part(tmp_path, {"x": 1.0}, k=1, period=0.4)}, stop_time=126.0)
    result = cobond.run(system)
    assert result["m.x"] == pytest.approx(np.cos(result.time / 60), abs=1e-4)
    assert result["m.ticks"][-1] == 5


def test_an_independent_variable_that_is_no_time_is_pointed_out(tmp_path):
    result = cobond.run(driven(quirks.fmu(tmp_path, time_unit="m")), step=0.1)
    assert any("no known unit of time" in warning for warning in result.warnings)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("fmi", [2, 3])
def test_no_state_is_restored_from_before_a_step_that_was_called_final(tmp_path, fmi, engine):
    """`seen` makes its steps split ones, whose second part the master may still undo."""
    system = driven(quirks.fmu(tmp_path, fmi, ROLLS_BACK, outputs="x seen"), "sin(30 * t**9)")
    result = cobond.run(system, engine=engine, scheme="implicit", tolerance=1e-3)
    assert result.summary["do_steps"] > 2 * result.summary["steps"]
    assert result.summary["rejected_steps"] > 0
    assert not any("rollback" in warning for warning in result.warnings)
    with cobond.Simulation(system, step=0.01, engine=engine) as simulation:
        snapshot = simulation.snapshot()
        simulation.advance(0.5)
        simulation.restore(snapshot)
        assert simulation.get("m.x") == 0
