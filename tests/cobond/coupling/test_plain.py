"""`plain` does what a classical master does, and no more."""

import numpy as np
import pytest
from scipy.linalg import expm

import cobond
from cobond.scenario.build import build_system
from support import quirks, stickler


def classical_run(scenario, step, count):
    """Jacobi steps on held inputs, each by the exact solution of its FMU's equations."""
    p, q = (part["parameters"] for part in scenario["components"].values())

    def transition(p):
        rates = [p.get(name, 0) for name in ("a1", "a2", "b1", "b2")]
        return expm(step * np.array([[0, 1, 0, 0], rates, [0] * 4, [0] * 4]))

    force = np.array([q[name] for name in ("c1", "c2", "d1", "d2")])
    left, right, rows = np.array([1.0, 0, 0, 0]), np.array([0, 10.0, 1, 0]), []
    for _ in range(count):
        left[2], right[2:] = force @ right, left[:2]
        left, right = transition(p) @ left, transition(q) @ right
        rows.append([left[0], force @ right])
    return np.array(rows)


@pytest.mark.parametrize("engine", ["kernel", "fmpy"])
@pytest.mark.parametrize(("fmi", "letters"), [(2, "vrid"), (3, "vrie")])
def test_it_gives_the_numbers_of_a_classical_master(fmi, letters, engine):
    scenario = stickler.two_masses(fmi, letters)
    result = cobond.run(scenario, plain=True, step=0.01, engine=engine)
    ours = np.column_stack([result["left.x"], result["right.y"]])[1:]
    assert ours == pytest.approx(classical_run(scenario, 0.01, 100), rel=1e-8)
    assert (result.summary["scheme"], result.summary["do_steps"]) == ("jacobi", 200)


@pytest.mark.parametrize("backend", ["native", "python"])
def test_no_event_splits_a_step(backend):
    scenario = {
        "experiment": {"stop_time": 1.0},
        "components": {"mass": {"model": "Mass"}},
        "inputs": {"mass.flange.F": {"formula": "t > 0.25"}},
    }
    result = cobond.run(scenario, plain=True, step=0.1, output_interval=0.1, backend=backend)
    assert result.summary["do_steps"] == 10
    assert result["mass.v"][-1] == pytest.approx(0.7)


def test_a_step_that_does_not_divide_the_run_ends_on_the_stop_time(tmp_path):
    result = cobond.run(quirks.driven(quirks.fmu(tmp_path)), plain=True, step=0.3)
    assert (result.summary["do_steps"], result["m.x"][-1]) == (4, pytest.approx(1))


def test_it_makes_no_spare_instance(tmp_path, monkeypatch):
    monkeypatch.setattr("cobond.coupling.probing.spares.Worker", None)
    monkeypatch.setattr("cobond.coupling.probing.probes.make_instance", None)
    system = quirks.driven(quirks.fmu(tmp_path, 2, quirks.ROLLS_BACK), stop_time=1.5)
    assert cobond.run(system, plain=True, step=0.1)["m.x"][-1] == pytest.approx(1.5)


@pytest.mark.parametrize(
    ("options", "remedy"),
    [
        ({}, "Give master.step"),
        ({"step": 0.1, "degree": 2}, "Remove master.degree"),
        ({"step": 0.1, "scheme": "implicit"}, "gauss-seidel"),
    ],
)
def test_what_no_classical_master_does_is_refused(options, remedy):
    with pytest.raises(cobond.InputError, match=remedy):
        cobond.run(stickler.two_masses(2, "vr"), plain=True, **options)


def test_an_ssp_keeps_plain_and_process(tmp_path):
    system = quirks.driven(quirks.fmu(tmp_path / "m"))
    system["components"]["m"]["process"], system["inputs"] = False, {}
    system["master"] = {"plain": True, "step": 0.1}
    cobond.export(system, tmp_path / "m.ssp")
    again = build_system(tmp_path / "m.ssp")
    assert (again.settings.plain, again.members[0].process) == (True, False)
