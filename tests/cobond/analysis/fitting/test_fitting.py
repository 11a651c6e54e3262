"""Fits to noisy data of a separately written ODE."""

import json

import numpy as np
import pytest
from scipy.optimize import least_squares

import cobond
from cobond.cli import main
from cobond_fmus import Component, Parameter, State, der
from cobond_fmus.export.compiler import find_compiler
from support import motor
from support.motor import J, K, Motor, R, black_box, solved
from support.optional import need

TIMES = np.linspace(0, 0.4, 101)
NOISE = np.array([[0.05], [2.0]])
FREE, TRUTH = ["m.R", "m.K", "m.J"], [R, K, J]
GUESS = {"R": 3.0, "K": 0.03, "J": 2e-4}


def bench(path, seed=0, times=TIMES, volts=12.0, w0=0.0, spoil=lambda values: values):
    values = solved(times, volts, w0) + NOISE * np.random.default_rng(seed).normal(
        size=(2, len(times))
    )
    current, speed = spoil(values)
    columns = np.column_stack([times, np.full(len(times), volts), current, speed * 30 / np.pi])
    np.savetxt(path, columns, delimiter=",", header="time,m.u,m.i,m.w [rpm]", comments="")
    return path


def rig(**component):
    return cobond.Scenario().add("m", parameters=GUESS, **component or {"model": Motor})


def scores(fit, truth=TRUTH):
    return (np.array([*fit.values.values()]) - truth) / [*fit.standard_errors.values()]


@pytest.mark.parametrize("kind", ["model", "black box"])
def test_values_and_errors_are_those_of_least_squares_on_the_ode(tmp_path, monkeypatch, kind):
    need(find_compiler(), "needs a C compiler")
    box = {"fmu": black_box(tmp_path, "exchange", "rollback")} if kind == "black box" else {}
    noise = {"m.i": "50 mA", "m.w": 2.0}
    fit = cobond.fit(rig(**box), bench(tmp_path / "bench.csv"), FREE, noise=noise)

    def residuals(factors):
        for name, value in zip("RKJ", factors * TRUTH, strict=True):
            monkeypatch.setattr(motor, name, value)
        return ((solved(TIMES) - [curve.measured for curve in fit.curves]) / NOISE).ravel()

    expected = least_squares(residuals, np.ones(3), diff_step=1e-5)
    covariance = np.linalg.inv(expected.jac.T @ expected.jac)
    spreads = np.sqrt(np.diag(covariance))
    assert abs(scores(fit, expected.x * TRUTH)).max() < 0.02
    assert [*fit.standard_errors.values()] == pytest.approx(spreads * TRUTH, rel=0.03)
    correlation = covariance[0, 2] / spreads[0] / spreads[2]
    assert fit.correlations["m.R"]["m.J"] == pytest.approx(correlation, abs=0.02)
    assert fit.converged
    assert not fit.indistinguishable


def test_estimates_scatter_as_their_standard_errors_say(tmp_path):
    fits = [cobond.fit(rig(), bench(tmp_path / f"{n}.csv", n), FREE) for n in range(8)]
    assert 0.6 < np.std([scores(fit) for fit in fits]) < 1.4
    assert [curve.noise for curve in fits[0].curves] == pytest.approx(NOISE[:, 0], rel=0.2)


def test_a_product_and_a_parameter_without_effect_are_named(tmp_path):
    idle = rig().add("other", Motor)
    fit = cobond.fit(idle, bench(tmp_path / "bench.csv"), [*FREE, "m.wear", "other.L"])
    assert set(fit.indistinguishable) == {("m.R", "m.wear"), ("other.L",)}
    assert "m.R and m.wear apart: they enter only as their product" in fit.warnings[0]
    assert fit.values["m.R"] * fit.values["m.wear"] == pytest.approx(R, rel=0.02)
    assert fit.as_dict()["parameters"]["m.R"]["standard_error"] is None
    assert abs(fit.values["m.K"] - K) < 3 * fit.standard_errors["m.K"] < 0.01 * K


def test_a_robust_loss_passes_over_outliers(tmp_path):
    def spoil(values):
        values[1, 5::10] = 0
        return values

    data = bench(tmp_path / "bench.csv", spoil=spoil)
    noise = {"m.i": 0.05, "m.w": 2}
    plain, robust = (
        cobond.fit(rig(), data, FREE, loss=k, noise=noise) for k in ("linear", "cauchy")
    )
    assert abs(scores(robust)).max() < 3
    assert robust.values["m.K"] == pytest.approx(K, rel=0.005)
    assert plain.values["m.K"] != pytest.approx(K, rel=0.05)


def test_the_command_fits_two_experiments_a_start_value_and_a_bound(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "rig.toml").write_text(
        f'parameters.R = "3000 mOhm"\nexperiment.stop_time = 1\n[components.m]\n'
        f'model = "{motor.__file__}:Motor"\nparameters = {{ R = "$R" }}\n'
    )
    uneven = np.sort(np.random.default_rng(1).uniform(0, 0.3, 80))
    uneven[0] = 0
    bench("a.csv", 1, w0=50), bench("b.csv", 2, uneven, volts=-6, w0=50)
    command = "fit rig.toml --data a.csv --data b.csv --free R --free m.w --free m.b=2e-5:1e-3"
    assert main([*command.split(), "--set", "m.L=10 mH", "--workers", "2"]) == 0
    found = json.loads((tmp_path / "results/rig/fit.json").read_text())
    values = [found["parameters"][name]["value"] for name in ("R", "m.w", "m.b")]
    assert values == pytest.approx([2000, 50, 2e-5], rel=0.03)
    assert "m.b has ended on its bound" in found["warnings"][0]
    run = cobond.run("results/rig/fitted.toml", record=["m.R", "m.w", "m.b"])
    assert run.rows[0, 1:] == pytest.approx([values[0] / 1000, *values[1:]])


class Blowing(Component):
    a, x = Parameter(0.6, "1/s"), State(1.0)
    equations = (der(x) == a * x**2,)


def test_a_failed_run_does_not_end_the_fit(tmp_path):
    times = np.linspace(0, 1, 21)
    rows = np.column_stack([times, 1 / (1 - 0.9 * times)])
    np.savetxt(path := tmp_path / "data.csv", rows, delimiter=",", header="t,b.x", comments="")
    fit = cobond.fit(cobond.Scenario().add("b", Blowing), path, "b.a")
    assert fit.values["b.a"] == pytest.approx(0.9, rel=1e-6)
    assert fit.failed_runs
    assert fit.converged


@pytest.mark.parametrize(
    ("free", "options", "cause"),
    [
        ("m.Rr", {}, "Did you mean R"),
        ("m.u", {}, "follows a connection, a formula or a table"),
        ("m.R=3:1", {}, "must be below"),
        ("m.R=1 V:", {}, "does not convert"),
        (["m.R", "m.R"], {}, "twice"),
        ("m.R", {"noise": {"m.u": 1}}, "no such signal"),
        ("m.R", {"loss": "square"}, "no loss"),
    ],
)
def test_bad_input_is_refused(tmp_path, free, options, cause):
    with pytest.raises(cobond.InputError, match=cause):
        cobond.fit(rig(), bench(tmp_path / "bench.csv"), free, **options)
