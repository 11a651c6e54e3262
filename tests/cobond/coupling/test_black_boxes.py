"""The master against an FMU that returns Error for any call that the standard does not allow."""

import numpy as np
import pytest

import cobond
from support import stickler, systems

KINDS = [
    *((2, letters) for letters in ("vr", "vru", "vrd", "vri", "vrid")),
    *((3, letters) for letters in ("vr", "vrd", "vre", "vri", "vrie", "vrieu")),
]


def error_of(result):
    exact = stickler.two_masses_exact(result.time)
    return max(systems.error(result[n], exact[:, k]) for k, n in ((0, "left.x"), (3, "right.v")))


@pytest.mark.parametrize("scheme", ["auto", "jacobi", "gauss-seidel", "implicit"])
@pytest.mark.parametrize(("fmi", "letters"), KINDS)
def test_it_accepts_every_call_and_the_tolerance_holds(fmi, letters, scheme):
    scenario = stickler.two_masses(fmi, letters)
    scenario["inputs"] = {"left.gear": {"formula": "1 + (t >= 0.25)"}}
    scenario["experiment"]["record"] = ["*.x", "*.v", "left.gear_seen"]
    result = cobond.run(scenario, scheme=scheme, tolerance=1e-3)
    assert error_of(result) < 1e-2
    assert result["left.gear_seen"][[0, 24, 26, -1]].tolist() == [1, 1, 2, 2]
    assert error_of(cobond.run(scenario, scheme=scheme, step=2e-3, degree=0)) < 5e-2
    assert error_of(cobond.run(scenario, scheme=scheme, step=2e-3, engine="fmpy")) < 1e-3


def test_it_would_notice_a_get_after_a_set():
    scenario = stickler.two_masses(2, "vr")
    scenario["components"]["right"]["get_after_set"] = True
    with pytest.raises(cobond.RunFailed, match=r"(?s)right: fmi2GetReal returned Error.*was_set"):
        cobond.run(scenario)
    scenario["components"]["right"]["fmu"] = stickler.fmu(2, "vrg")
    assert error_of(cobond.run(scenario, tolerance=1e-4)) < 1e-3


@pytest.mark.parametrize("tolerance", [1e-3, 1e-5, 1e-7])
def test_the_tolerance_holds_without_rollback_on_a_smooth_system(tolerance):
    result = cobond.run(stickler.two_masses(2, "vid"), tolerance=tolerance)
    assert error_of(result) < 10 * tolerance
    assert result.summary["rejected_steps"] == 0


def test_a_false_claim_of_rollback_is_found_out():
    liar = stickler.two_masses(2, "vrid", forgets=1)
    result = cobond.run(liar, tolerance=1e-5)
    assert error_of(result) < 1e-4
    assert any("right claims that it can roll back" in warning for warning in result.warnings)
    with pytest.raises(cobond.InputError, match="right cannot be rolled back"):
        cobond.run(liar, scheme="implicit")


@pytest.mark.parametrize(
    ("fmi", "letters"), [(2, "vri"), (2, "vr"), (3, "vri"), (3, "vi"), (3, "v")]
)
def test_discarded_steps_are_taken_in_shorter_ones(fmi, letters):
    result = cobond.run(stickler.two_masses(fmi, letters, longest=1.5e-3), tolerance=1e-3)
    assert error_of(result) < 1e-2


@pytest.mark.parametrize(("fmi", "letters"), [(3, "vi"), (2, "vri")])
def test_so_they_are_under_a_fixed_step(fmi, letters):
    assert error_of(cobond.run(stickler.two_masses(fmi, letters, longest=1.5e-3), step=5e-3)) < 1e-3


def test_a_discard_that_cannot_be_undone_is_an_error_with_a_remedy():
    with pytest.raises(cobond.RunFailed, match=r"right: fmi2DoStep discarded.*master\.max_step"):
        cobond.run(stickler.two_masses(2, "vi", longest=1e-3), tolerance=1e-3)


def test_a_lag_is_ordered_away_where_it_can_be_and_else_reported():
    gain, source = stickler.part(2, "v", d1=2), stickler.part(2, "v", {"v": 1.0})
    scenario = stickler.scenario({"gain": gain, "source": source}, [("source.x", "gain.u1")])
    ordered = cobond.run(scenario, step=0.01, degree=0)
    assert ordered["gain.y"] == pytest.approx(2 * ordered.time)
    assert not any("lags" in warning for warning in ordered.warnings)
    lagging = cobond.run(scenario, step=0.01, degree=0, scheme="jacobi")
    assert lagging["gain.y"] == pytest.approx(2 * np.maximum(lagging.time - 0.01, 0))
    assert any("gain.y follows gain.u1 directly" in warning for warning in lagging.warnings)


def test_heavy_fmus_step_in_threads_with_the_results_of_a_serial_run():
    scenario = stickler.two_masses(2, "vrid", work=1e-3)
    scenario["components"]["left"]["parameters"]["work"] = 1e-3
    serial, threaded = (cobond.run(scenario, tolerance=1e-3, threads=count) for count in (1, 2))
    assert (serial.summary["threads"], threaded.summary["threads"]) == (1, 2)
    assert np.array_equal(serial.rows, threaded.rows)


def test_many_light_fmus_stay_in_one_thread():
    many = {f"m{number}": stickler.part(2, "v", {"v": 1.0}) for number in range(600)}
    result = cobond.run(stickler.scenario(many, stop_time=0.002), step=1e-4, output_interval=1e-3)
    assert result.summary["threads"] == 1


@pytest.mark.parametrize("letters", ["v", "vr"])
@pytest.mark.parametrize("grain", [1e-2, 1e-3, 1e-4])
def test_outputs_that_move_in_small_jumps_are_noise_and_no_divergence(letters, grain):
    falling = stickler.part(2, letters, {"x": 1.0}, b1=1.0, grain=grain)
    scenario = stickler.scenario({"ball": falling}, inputs={"ball.u1": -9.81}, stop_time=3.0)
    result = cobond.run(scenario, timeout=60)
    assert result["ball.x"] == pytest.approx(1 - 9.81 * result.time**2 / 2, abs=10 * grain)
