import math

import numpy as np
import pytest

import cobond
from cobond.analysis.reference import kinds
from support import foreign, heating

FAULTS = [
    ({"states": False}, "The model exchange of a declares no states"),
    ({"rate": 0}, "hold different models"),
    ({"rate": 2}, "hold different models"),
    ({"nan": 0.5}, "a.y is not finite in it at t = 0.5 s"),
    ({"fails": 0.5}, "a failed in fmi2GetDerivatives"),
]


def twofold(folder, states=True, **parameters):
    fmu = foreign.twofold(folder / "twofold", states)
    return foreign.scenario({"a": foreign.part(fmu, **parameters)})


@pytest.mark.parametrize(("fault", "reason"), FAULTS)
@pytest.mark.parametrize("master", [{}, {"step": 0.01}])
def test_unsound_model_exchange_is_replaced_or_refused(tmp_path, fault, reason, master):
    scenario = twofold(tmp_path, **fault)
    found = cobond.compare(scenario, **master)
    assert found.reference == "refined"
    assert found.expected["a.y"] == pytest.approx(np.exp(-found.result.time), abs=1e-5)
    assert reason in found.result.warnings[-1]
    with pytest.raises(cobond.SimulationError, match=reason):
        cobond.compare(scenario, reference="model-exchange", **master)


def test_sound_model_exchange_is_kept_in_silence(tmp_path):
    found = cobond.compare(twofold(tmp_path))
    assert (found.reference, found.warnings) == ("model-exchange", ())


def test_a_small_lasting_gap_is_measured_and_explained(tmp_path):
    found = cobond.compare(twofold(tmp_path, rate=1.02), tolerance=1e-5)
    assert found.reference == "model-exchange"
    assert found.error == pytest.approx(
        (math.exp(-1) - math.exp(-1.02)) / (1 - math.exp(-1.02)), 0.01
    )
    assert "the solver inside a" in found.warnings[0]


def test_a_large_error_of_the_coupling_does_not_discredit_the_reference(tmp_path):
    fmus = {name: cobond.build(name, tmp_path, fmi=2) for name in ("Mass", "SpringDamper")}
    swing = cobond.Scenario({"experiment": {"stop_time": 10, "output_interval": 0.1}})
    swing.add("mass", fmu=fmus["Mass"], parameters={"m": 1}, start={"v": 1})
    swing.add("link", fmu=fmus["SpringDamper"], parameters={"k": 4, "d": 0})
    found = cobond.compare(
        swing.bond("mass.flange", "link.b"), step=0.05, degree=0, scheme="jacobi"
    )
    assert found.error > 0.3
    assert (found.reference, found.warnings) == ("model-exchange", ())


def test_a_stub_is_refused_where_no_finer_run_can_be_had(tmp_path):
    with pytest.raises(cobond.SimulationError, match=r"declares no states.\n.*too tight to refine"):
        cobond.compare(twofold(tmp_path, states=False), tolerance=2e-12)


def test_tests_studies_and_sweeps_give_the_reason_too(tmp_path):
    scenario = twofold(tmp_path, states=False)
    (path := tmp_path / "a.toml").write_text(
        "experiment.stop_time = 1\ncomponents.a.fmu = 'twofold'\n"
        "[[checks]]\nsignal = 'a.y'\nmax_error = 1e-3\n"
    )
    trial = cobond.verify(path)
    study = cobond.study(scenario, schemes=["jacobi"], degrees=[0], steps=[0.05], tolerances=[])
    swept = cobond.sweep(path, {"a.rate": [1]}, compare=True, workers=1)
    assert trial.passed
    assert study.reference == "refined"
    assert max(study.points[0].error, swept["error"][0]) < 1e-3
    for warning in (trial.warnings[0], study.warnings[0], swept["warnings"][0]):
        assert "declares no states" in warning


def test_equations_that_are_not_finite_give_way_to_the_next_kind(tmp_path, monkeypatch):
    solve = kinds.solve_with_events

    def spoilt(system, times):
        rows, events = solve(system, times)
        return rows * (math.inf if system.members[0].recipe else 1), events

    monkeypatch.setattr(kinds, "solve_with_events", spoilt)
    found = cobond.compare(heating.write(tmp_path), backend="native")
    assert found.reference == "model-exchange"
    assert "equations cannot be used: block.T is not finite" in found.warnings[0]
    with pytest.raises(cobond.SimulationError, match="not finite"):
        cobond.compare(heating.write(tmp_path), reference="equations")
