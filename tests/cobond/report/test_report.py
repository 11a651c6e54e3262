import dataclasses

import numpy as np
import pytest

import cobond
from cobond.results.result import Result, Signals
from cobond.system import Column, Signal
from support import heating
from support.browser import after_using, in_browser

MARKUP = '</script><b id="injected">bold</b>'


def test_the_report_draws_everything_and_keeps_text_as_text(tmp_path):
    scenario = cobond.Scenario({"extends": "motor_cart", "description": MARKUP}, name=MARKUP)
    scenario.data["checks"] = [{"signal": "cart.x", "max": "1 mm"}]
    record = ["cart.x", "cart.theta", "copper.T"]
    comparison = cobond.compare(scenario, stop_time=2, record=record)
    page = in_browser(comparison.report(tmp_path / "report.html"))
    assert page.xpath("//*[@id='verdict']/strong/text()") == ["1 of 1 checks failed"]
    assert page.xpath("//h1/text()") == [MARKUP]
    assert not page.xpath("//*[@id='injected'] | //*[@src] | //link[not(@rel='icon')]")
    curves = [len(chart.find_class("js-line")) for chart in page.find_class("chart")]
    # The checked signal with its limit, the driven input, two more, the overlay, and the steps.
    assert curves == [4, 1, 3, 3, 0, 1]
    assert page.find_class("mechanism")[0].xpath(".//output/text()") == ["t = 0.000 s"]
    assert len(page.find_class("diagram")[0].findall(".//rect")) == 5
    text = page.find(".//main").text_content()
    assert all(fmu["sha256"] in text for fmu in comparison.result.summary["fmus"].values())
    assert "Whole system" in text


def test_two_clicks_find_the_hottest_cell_and_the_speed_beside_its_set_point(tmp_path):
    result = cobond.run("electric_car", tolerance=1e-2)
    script = """
        found.push(texts(".diagram .name"));
        click('[aria-label="Show the signals of battery"]');
        found.push(texts(".signal b"), texts(".signal .extreme"));
        click('[aria-label="Show the signals of driver"]');
        found.push(lines(".signal:not([hidden])"));
        click(".signal:not([hidden]) .foot button");
        click("#scope");
        Object.assign(byId("filter"), { value: "cells[7]*.T" }).dispatchEvent(new Event("input"));
        click(".signal:not([hidden]) .foot button");
        found.push(lines("#overlay"));
        click('[aria-label="Unfold battery"]');
        click('[aria-label="Unfold battery.cells[12]"]');
        found.push(texts(".diagram .name"), texts(".diagram .Electrical title"));
        click(".folds button");
        found.push(texts(".diagram .name"));
    """
    boxes, titles, notes, speeds, overlaid, unfolded, wires, folded = after_using(
        result.report(tmp_path / "report.html"), script
    )
    assert (
        boxes == folded == ["battery", "motor", "rotor", "gear", "wheel", "car", "road", "driver"]
    )
    assert [title for title in titles if title.endswith(".T")] == ["battery.cells[*].body.T"]
    hottest = max(result.select(["*.body.T"]), key=lambda name: result[name].max())
    assert any(note.startswith(f"Highest of 12: {hottest}, 294.") for note in notes)
    assert speeds == [
        ["car.v", pytest.approx(result["car.v"].min()), pytest.approx(result["car.v"].max())],
        ["driver.setpoint", 0, 20],
    ]
    assert [name for name, _, _ in overlaid] == ["car.v", "driver.setpoint", hottest]
    assert {"cells[1]", "cells[11]", "cell", "body"} <= set(unfolded) - {"battery"}
    assert "battery.cells[12].cell.port – motor.supply" in wires


def test_a_chart_has_the_written_unit_its_limit_and_the_envelope(tmp_path):
    scenario = cobond.load(heating.write(tmp_path)).check("block.T", max="72 degF")
    scenario.drive("block.heat.Phi", formula="0.05 * sin(4 * pi * t)", unit="kW")
    result = cobond.run(scenario, tolerance=1e-3)
    script = 'found.push(texts(".signal figcaption"), lines("#signal-0"), lines("#signal-1"));'
    captions, temperature, heat = after_using(result.report(tmp_path / "report.html"), script)
    assert "[degF]" in captions[0]
    least, greatest = (1.8 * kelvins - 459.67 for kelvins in result.summary["extremes"]["block.T"])
    assert temperature[0] == ["", pytest.approx(least, abs=0.01), pytest.approx(greatest, abs=0.01)]
    assert temperature[1][2] < 70 < 72 < greatest
    assert temperature[2] == ["block.T &lt;= 72 degF", pytest.approx(72), pytest.approx(72)]
    assert heat[0] == ["", pytest.approx(-0.05, rel=0.01), pytest.approx(0.05, rel=0.01)]


@pytest.mark.parametrize(("name", "count", "rows"), [("x{}", 600, 3000), ("x[{}]", 4000, 400)])
def test_a_huge_run_gives_a_page_under_15_mb(tmp_path, name, count, rows):
    small = cobond.run(heating.write(tmp_path))
    names = [f"block.{name.format(k)}" for k in range(count)]
    columns = tuple(Column(name, Signal("block", "T"), "K", "é" * 999) for name in names)
    rows = np.random.default_rng(1).random((rows, 1 + count))
    rows[7, 124] = 2.0
    rows[:, 0] = np.linspace(0, 10, len(rows))
    system = dataclasses.replace(small.system, columns=columns)
    result = Result(system, rows, small.outcome, small.summary)
    comparison = cobond.Comparison(result, "equations", Signals(columns, rows[::-1]))
    page = comparison.report(tmp_path / "report.html").read_bytes()
    assert len(page) < 15e6
    assert f">{comparison.worst}</a>".encode() in page
    assert (f"Highest of 4,000: {names[123]}, 2 K".encode() in page) == ("[" in name)
