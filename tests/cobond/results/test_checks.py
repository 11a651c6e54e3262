import numpy as np
import pytest

import cobond
from cobond.analysis.reference.kinds import parse_reference
from cobond.analysis.verification.baseline import against_baseline
from cobond.results.checks import Check
from cobond.results.result import Signals
from cobond.system import Column, Signal
from support import heating, systems


@pytest.fixture
def block(tmp_path):
    return cobond.load(heating.write(tmp_path))


@pytest.mark.parametrize(
    ("keys", "passed", "time"),
    [
        ({"max": "30 degC"}, True, None),
        ({"max": "25 degC"}, False, pytest.approx(4 * np.log(2), abs=1e-4)),
        ({"min": 294}, False, 0.0),
        ({"min": 294, "at": "1 s"}, True, None),
        ({"value": heating.temperature(10), "tolerance": "0.001 degC"}, True, None),
        ({"value": heating.temperature(9), "tolerance": "0.001 degC"}, False, 10.0),
        ({"value": heating.temperature(2.2), "tolerance": 1e-3, "at": 2.2}, True, None),
        ({"value": 300, "tolerance": "1 %"}, True, None),
        ({"value": 300, "tolerance": 100, "at": 11}, False, 11.0),
        ({"max_error": 1e-4}, None, None),
    ],
)
def test_a_check_gives_its_verdict_and_the_first_bad_time(block, keys, passed, time):
    result = cobond.run(block.check("block.T", **keys))
    assert [(check.passed, check.time) for check in result.checks] == [(passed, time)]
    assert result.passed == (passed is not False)


def test_a_verdict_speaks_in_the_unit_that_the_check_was_written_in(block):
    result = cobond.run(block.check("block.T", min="0 degC", max="86 degF"))
    assert str(result.checks[0]) == "block.T >= 0 degC: it reaches 20 degC, a margin of 20 K"
    assert str(result.checks[1]).startswith("block.T <= 86 degF: it reaches 84.522")


def test_a_limit_holds_between_rows_too(block):
    block.drive("block.heat.Phi", formula="50 * sin(2 * pi * t)").check("block.T", max=299)
    result = cobond.run(block, output_interval=1)
    assert result["block.T"].max() < 299
    assert 0 < result.checks[0].time < 0.5
    assert not result.passed


def sine(**limits):
    scenario = cobond.Scenario({"experiment": {"stop_time": 20}})
    return (
        scenario.add("area", systems.model("Integrator"))
        .drive("area.u", formula="cos(t)")
        .check("area.x", **limits)
    )


@pytest.mark.parametrize("master", [{}, {"step": 1e-3, "degree": 0}, {"engine": "fmpy"}])
@pytest.mark.parametrize(
    ("limits", "time"), [({"max": 0.5}, np.pi / 6), ({"min": -0.5}, 7 * np.pi / 6)]
)
def test_the_first_failure_does_not_depend_on_the_rows(limits, time, master):
    for interval in (0.1, np.pi, 4):
        result = cobond.run(sine(**limits), stop_time=4, output_interval=interval, **master)
        assert result.checks[0].time == pytest.approx(time, abs=2e-3 if "step" in master else 1e-4)


@pytest.mark.parametrize("engine", ["kernel", "fmpy"])
def test_a_peak_between_two_steps_fails_but_touching_a_limit_does_not(engine):
    options = {"stop_time": 3, "output_interval": 3, "engine": engine}
    grazed = cobond.run(sine(max=0.9998), **options)
    assert grazed.checks[0].time == pytest.approx(np.arcsin(0.9998), abs=1e-3)
    assert grazed.summary["extremes"]["area.x"][1] == pytest.approx(1, abs=1e-5)
    assert cobond.run(sine(max=1.00001), **options).passed


def test_a_limit_does_not_hold_beyond_the_end_of_the_run():
    assert cobond.run(sine(max=0.5001), stop_when="area.x > 0.5").passed


def test_a_discrete_signal_keeps_its_value_between_rows():
    scenario = cobond.Scenario({"experiment": {"stop_time": 10, "output_interval": 1}})
    scenario.add("hold", "SampleHold", parameters={"period": 5}).drive("hold.u", formula="t")
    result = cobond.run(scenario.check("hold.y", value=5, tolerance=0, at=5.5))
    assert result.passed, result.checks


def test_an_error_is_checked_against_the_reference():
    scenario = cobond.load("motor_cart")
    scenario.data["checks"] = [{"signal": "cart.x", "max_error": e} for e in (1e-9, 0.1)]
    found = cobond.compare(scenario, stop_time=1, step=1e-3, degree=0)
    assert [check.passed for check in found.result.checks] == [False, True]


def test_a_run_that_fails_passes_no_check(block):
    block.drive("block.heat.Phi", formula="sqrt(5 - t)").check("block.T", min=0)
    with pytest.raises(cobond.RunFailed) as failure:
        cobond.run(block, step=0.1)
    assert failure.value.result.checks[0].passed is False


@pytest.mark.parametrize(
    ("keys", "cause"),
    [({}, "checks nothing"), ({"value": 1}, "go together"), ({"max": "1 V"}, "does not convert")],
)
def test_a_check_that_cannot_work_is_refused(block, keys, cause):
    with pytest.raises(cobond.InputError, match=rf"checks\[1\]: .*{cause}"):
        cobond.run(block.check("block.T", **keys))


PULSE = [0, 0, 0, 1, 0, 0, 0]


@pytest.mark.parametrize(
    ("name", "values", "reach", "finding"),
    [
        ("a.y", PULSE, 0, None),
        ("a.y", [0, 0, 0, 1.009, 0, 0, 0], 0, None),
        ("a.y", [0, 0, 0, 1.011, 0, 0, 0], 0, "departs first, at 3 s"),
        ("a.y", [0, 0, 0, 0, 1, 0, 0], 0, "departs first, at 3 s"),
        ("a.y", [0, 0, 0, 0, 1, 0, 0], 1, None),
        ("a.y", [0, 0, 0, 0, 0, 0, 0], 1, "departs first, at 3 s"),
        ("a.y", [0, np.nan, 0, 1, 0, 0, 0], 0, "departs first, at 1 s"),
        ("a.y", PULSE[:5], 0, "covers 0 to 4 s"),
        ("a.z", PULSE, 0, "lacks a.y"),
    ],
)
def test_a_baseline_has_tolerances_in_value_and_time(tmp_path, name, values, reach, finding):
    path = tmp_path / "a.baseline.csv"
    path.write_text("time,a.y\n" + "".join(f"{t},{y}\n" for t, y in enumerate(PULSE)))
    rows = np.column_stack([np.arange(len(values)), values]).astype(float)
    verdict = against_baseline(Signals([Column(name, Signal("a", "y"))], rows), path, 0.01, reach)
    assert verdict.passed == (finding is None)
    assert (finding or "it differs by") in verdict.finding


def test_what_stored_sweeps_hash_reads_as_released():
    assert repr((Check("x", "claim"), parse_reference("refined"))) == (
        "(Check(signal='x', claim='claim', unit='', low=-inf, high=inf, at=None, is_final=False, "
        "max_error=None, wording=Wording(unit='', gain=1.0, offset=0.0), is_held=False), "
        "Wanted(source='refined', keys={}))"
    )
