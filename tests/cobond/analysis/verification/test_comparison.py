import math
import os
import time

import numpy as np
import pytest

import cobond
from cobond.process.call import call_in_worker
from cobond.results.error import deviation
from support import heating


@pytest.mark.parametrize(
    ("values", "reference", "error"),
    [
        ([0, 5], [0, 4], 0.25),
        ([300, 300.3], [300, 300], 1),
        ([0, 0.5], [0, 0], 0.5),
        ([math.nan, 4], [0, 4], math.inf),
        ([0, 4], [0, math.nan], math.inf),
    ],
)
def test_the_error_is_a_share_of_the_references_range(values, reference, error):
    found = deviation(np.array([0.0, 1.0]), np.array(values, float), np.array(reference, float))
    assert found.error == pytest.approx(error)


def test_the_reference_is_the_closed_form(tmp_path):
    found = cobond.compare(heating.write(tmp_path), protected=True)
    assert found.reference == "equations"
    assert found.expected["block.T"] == pytest.approx(
        heating.temperature(found.result.time), abs=1e-7
    )
    assert [trace.name for trace in found.plot("block.T").data] == [
        "block.T",
        "block.T (reference)",
    ]


@pytest.mark.parametrize(("kind", "share"), [("model-exchange", 1), ("refined", 0.9)])
def test_other_kinds_find_the_same_error(kind, share):
    options = {"stop_time": 0.2, "step": 1e-3, "degree": 0, "record": ["cart.x"]}
    true = cobond.compare("motor_cart", **options).error
    found = cobond.compare("motor_cart", reference=kind, **options)
    assert found.reference == kind
    assert found.error == pytest.approx(share * true, rel=0.03)


def test_a_black_box_gets_an_estimate_and_no_equations(tmp_path):
    scenario = cobond.load(heating.write(tmp_path))
    fmu = cobond.build("ThermalNode", tmp_path, backend="python")
    scenario = scenario.changed({"components.block.fmu": fmu})
    found = cobond.compare(scenario, stop_when="block.T > 298", tolerance=1e-4)
    assert (found.reference, found.expected.time.tolist()) == (
        "refined",
        found.result.time.tolist(),
    )
    assert found.result.time[-1] < 10
    with pytest.raises(cobond.InputError, match="not every component offers equations"):
        cobond.compare(scenario, reference="equations")


def test_a_measurement_is_converted_and_matched_by_name(tmp_path):
    times = np.arange(0, 10.1, 0.5)
    measured = heating.temperature(times, power=4) - 273.15
    lines = [f"{1000 * t};{value:.9f};1" for t, value in zip(times, measured, strict=True)]
    text = "\n".join(["Time [ms];Block.T [°C];spare", *(line.replace(".", ",") for line in lines)])
    (tmp_path / "bench.csv").write_text(text, encoding="utf-8")
    found = cobond.compare(heating.write(tmp_path), reference=tmp_path / "bench.csv")
    assert (found.reference, found.errors) == ("measured", {"block.T": pytest.approx(0.25, 1e-4)})
    assert "spare" in found.result.warnings[-1]
    with pytest.raises(cobond.InputError, match="ends at 10 s"):
        cobond.compare(heating.write(tmp_path), reference=tmp_path / "bench.csv", stop_time=11)


def test_a_reference_that_crashes_or_hangs_is_an_error():
    with pytest.raises(cobond.SimulationError, match="crashed, with exit code 7"):
        call_in_worker("the reference", None, os._exit, 7)
    with pytest.raises(cobond.SimulationError, match="took more than"):
        call_in_worker("the reference", 0.1, time.sleep, 600)


def test_keys_settle_what_a_measurement_leaves_open(tmp_path):
    times = np.arange(0, 10.1, 0.5)
    measured = heating.temperature(times) - 273.15
    lines = [f"{50_000 + 1000 * t:.0f};{x:.3f}" for t, x in zip(times, measured, strict=True)]
    table, block = tmp_path / "bench.csv", heating.write(tmp_path)
    table.write_text("\n".join(["Zeit;Sensor 1", *lines]))
    keys = {"table": table, "time": "Zeit", "time_unit": "ms", "from_first_row": True}
    with pytest.raises(cobond.InputError, match=r'signals = \{ "block.T" = "Sensor 1" \}'):
        cobond.compare(block, reference=keys)
    keys["signals"] = {"block.T": {"column": "sensor 1", "unit": "degC"}}
    with pytest.raises(cobond.InputError, match="decimal"):
        cobond.compare(block, reference=keys)
    keys["decimal"] = "."
    assert cobond.compare(block, reference=keys).error < 1e-4
    swept = cobond.sweep(block, {"block.R_th": [2, 3]}, reference=keys, workers=1)
    assert swept["error"][0] < 1e-4 < 0.1 < swept["error"][1]


@pytest.mark.parametrize(
    ("reference", "words"),
    [
        ('{ table = "a.csv", decimals = "," }', "Did you mean decimal"),
        ('{ table = "a.csv", decimal = ";" }', "decimal: ';' is not known"),
        ('{ table = "a.csv", signals = { block.t = "x" } }', "Did you mean block.T"),
        ('{ decimal = "," }', "names no file"),
        ("{ table = a.csv }", "cannot be read"),
    ],
)
def test_bad_keys_of_a_measurement_are_refused(tmp_path, monkeypatch, reference, words):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.csv").write_text("time,block.T\n0,300\n10,300\n")
    with pytest.raises(cobond.InputError, match=words):
        cobond.compare(heating.write(tmp_path), reference=reference)


@pytest.mark.parametrize(
    ("text", "ending"),
    [
        ("when,block.T\n0,300\n1000,301", "KEY = VALUE }."),
        ("time,block.T\n0:00,300\n30:00,301", "KEY = VALUE }."),
        ("time,block.T [kg]\n0,300\n1000,301", '{ unit = "..." } } }.'),
        ("time,block.T\n0,300\n1000,301\n500,301", "Sort or correct the rows."),
    ],
)
def test_a_table_that_needs_a_key_says_how_a_reference_takes_one(tmp_path, text, ending):
    (table := tmp_path / "bench.csv").write_text(text)
    with pytest.raises(cobond.InputError) as caught:
        cobond.compare(heating.write(tmp_path), reference=table)
    assert str(caught.value).endswith(ending)


THERMOSTAT = """
from cobond_fmus import Component, Discrete, Input, Output, State, When, after, der

class Room(Component):
    q = Input(0.0)
    T = State(0.0)
    equations = (der(T) == q - T,)

class Relay(Component):
    T = Input(0.0)
    on = Discrete(1.0)
    q = Output()
    equations = (q == on,)
    events = (When(T > 0.5, after(on) == 0),)
"""


def test_a_late_relay_costs_its_delay_in_comparisons_checks_and_baselines(tmp_path):
    (tmp_path / "m.py").write_text(THERMOSTAT)
    # It switches at ln 2 s, which is 1e-6 s before the 50th row.
    interval = (math.log(2) + 1e-6) / 50
    (path := tmp_path / "a.toml").write_text(
        f"experiment = {{ stop_time = 1, output_interval = {interval}, record = ['relay.q'] }}\n"
        "components = { room.model = 'm.py:Room', relay.model = 'm.py:Relay' }\n"
        "connections.signals = [['room.T', 'relay.T'], ['relay.q', 'room.q']]\n"
        "checks = [{ signal = 'relay.q', max_error = 1e-3 }]\n"
        "baseline.tolerance = 1e-3\n"
    )
    assert cobond.verify(path, accept=True, tolerance=1e-8).passed
    held = {"step": 3e-4, "degree": 0, "scheme": "jacobi"}
    found = cobond.compare(path, **held)
    delay = found.result.outcome.event_times[0] - math.log(2)
    assert abs(found.result["relay.q"] - found.expected["relay.q"]).max() == 1
    assert (found.error, found.deviations["relay.q"].shift) == pytest.approx((delay, delay))
    assert [verdict.passed for verdict in cobond.verify(path, **held).verdicts] == [True, True]
    assert f"a jump {delay:.2g} s late" in found.report(tmp_path / "page.html").read_text()
    late = cobond.verify(path, **{**held, "step": 4e-3})
    assert [verdict.time for verdict in late.verdicts] == pytest.approx([50 * interval] * 2)
