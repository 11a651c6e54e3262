"""Habits of real FMUs, which the master's predictions, short steps and probes must not upset."""

import numpy as np
import pytest

import cobond
from support import quirks, stickler
from support.foreign import part, scenario
from support.quirks import ROLLS_BACK, VARIES, driven

ENGINES = ["kernel", "fmpy"]


def test_a_spare_instance_may_crash_and_print_unnoticed(tmp_path, capfd):
    result = cobond.run(driven(quirks.fmu(tmp_path), "0", fragile=1), step=0.05)
    assert result.status == "done"
    assert "last word" not in capfd.readouterr().out


@pytest.mark.parametrize("options", [{"step": 0.05}, {"tolerance": 1e-4}])
def test_an_fmu_that_counts_its_calls_gets_one_a_step(tmp_path, options):
    system = driven(quirks.fmu(tmp_path), "1 + 0 * (t > 0.33)", counts=0.05)
    result = cobond.run(system, **options)
    assert result["m.x"] == pytest.approx(result.time)
    assert any("advances with each call" in w for w in result.warnings) == ("step" not in options)


@pytest.mark.parametrize("declared", ['fixedInternalStepSize="0.01"', ""])
@pytest.mark.parametrize("options", [{"step": 0.05}, {}])
def test_an_internal_step_is_never_split(tmp_path, declared, options):
    """Where it is not declared, lastSuccessfulTime shows it."""
    folder = quirks.fmu(tmp_path, can=f"{VARIES} {declared}")
    system = driven(folder, "1 + 0 * (t > 0.255)", stop_time=2.0, grid=0.01)
    assert cobond.run(system, **options)["m.x"][-1] == pytest.approx(2.0)


def test_a_step_is_rounded_to_a_multiple_of_the_internal_one(tmp_path):
    folder = quirks.fmu(tmp_path, can=f'{VARIES} fixedInternalStepSize="0.01"')
    result = cobond.run(driven(folder, grid=0.01), step=0.024)
    assert result["m.x"][-1] == pytest.approx(1.0)
    assert any("communicates every 0.02 s" in warning for warning in result.warnings)


@pytest.mark.parametrize("shortest", [1e-7, 1e-3])
@pytest.mark.parametrize("fmi", [2, 3])
def test_no_step_is_so_short_that_it_is_discarded(tmp_path, fmi, shortest):
    result = cobond.run(driven(quirks.fmu(tmp_path, fmi), shortest=shortest))
    assert result["m.x"] == pytest.approx(result.time)


@pytest.mark.parametrize("orders", [0, 1, 2, 3])
def test_input_derivatives_are_used_as_far_as_they_are_followed(tmp_path, orders):
    folder = quirks.fmu(tmp_path, 2, f'{VARIES} canInterpolateInputs="true"')
    result = cobond.run(driven(folder, "cos(4 * t)", orders=orders), step=0.01)
    # A dropped call would leave the input held, with an error of 5e-3 or more.
    assert result["m.x"] == pytest.approx(np.sin(4 * result.time) / 4, abs=1e-4)
    assert any("follows no input derivatives" in w for w in result.warnings) == (0 < orders < 3)


@pytest.mark.parametrize("options", [{"step": 0.01}, {"tolerance": 1e-3}])
@pytest.mark.parametrize("outputs", ["x", "x seen"])
def test_a_predicted_input_stays_within_its_limits(tmp_path, options, outputs):
    root = part(quirks.fmu(tmp_path, limits='min="0"', outputs=outputs), root=1)
    source = stickler.part(2, "vg", d1=1) | {"get_after_set": True}
    drive = {"source.u1": {"formula": "max(0, sin(9 * t))"}}
    system = scenario({"source": source, "m": root}, [("source.y", "m.u")], inputs=drive)
    fast, slow = (cobond.run(system, engine=e, scheme="jacobi", **options) for e in ENGINES)
    assert fast["m.x"][-1] == pytest.approx((3 - np.cos(9)) / 9, rel=5e-3)
    assert np.array_equal(fast.rows, slow.rows)


def test_a_value_beyond_the_limits_is_passed_on_as_it_is(tmp_path):
    result = cobond.run(driven(quirks.fmu(tmp_path, limits='max="1"'), "2 + t"), step=0.01)
    assert result["m.x"][-1] == pytest.approx(2.5)


@pytest.mark.parametrize(("blur", "is_usable"), [(1e-5, True), (1e-1, False)])
def test_a_rollback_is_used_if_it_errs_by_less_than_the_tolerance(tmp_path, blur, is_usable):
    system = driven(quirks.fmu(tmp_path, can=ROLLS_BACK), "cos(4 * t)", blur=blur)
    result = cobond.run(system, tolerance=1e-3)
    assert any("without rollback" in warning for warning in result.warnings) != is_usable
    assert result["m.x"] == pytest.approx(np.sin(4 * result.time) / 4, abs=5e-4)


def test_a_lone_fmu_steps_from_row_to_row_unless_it_is_given_a_tolerance(tmp_path):
    system = scenario({"m": part(quirks.fmu(tmp_path))}, inputs={"m.u": 2.0})
    result = cobond.run(system)
    assert (result.summary["do_steps"], result.summary["passes"]) == (20, 1)
    assert result["m.x"] == pytest.approx(2 * result.time)
    assert "Give a tolerance" in result.summary["no_estimate_reason"]
    assert cobond.run(system, tolerance=1e-4).summary["tolerance_met"]
    assert cobond.run(system, max_error=1e-4).passed
