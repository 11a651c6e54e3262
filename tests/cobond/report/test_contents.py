"""What a run's page is made of, before a browser draws it."""

import numpy as np
import pytest

import cobond
from cobond.report.diagram.tree import diagram
from cobond.report.signals.grouping import family_name
from cobond.report.signals.section import Section
from cobond.results.result import Result
from cobond.scenario.build import build_system
from support import heating


def gains(factors, **keys):
    scenario = cobond.Scenario({"experiment": {"stop_time": 1}, **keys}).add("wave", "Sine")
    for name, factor in factors.items():
        scenario.add(name, "Gain", parameters={"k": factor}).connect("wave.y", f"{name}.u")
    return scenario


def charts(result):
    cards = Section(result, None).cards
    return {card.chart.title: [title for title, _ in card.chart.repeats] for card in cards}


@pytest.mark.parametrize(
    ("name", "family"),
    [
        ("pack2.cells[7].u1", "pack*.cells[*].u1"),
        ("plate.T[3,12]", "plate.T[*,*]"),
        ("arm.theta2", "arm.theta2"),
    ],
)
def test_a_family_is_the_names_that_differ_only_in_indices(name, family):
    assert family_name(name) == family


def test_a_repeat_is_shown_once_but_a_checked_or_nearly_equal_signal_is_not_one():
    scenario = gains({"same": 1, "minus": -1, "near": 1 + 1e-7, "zero": 0})
    found = charts(cobond.run(scenario, step=0.002))
    assert found == {"wave.y": ["same.y", "−minus.y"], "near.y": []}
    scenario.check("minus.y", max=2).check("same.y", max=2)
    assert {"minus.y", "same.y"} <= charts(cobond.run(scenario, step=0.002)).keys()


def test_signals_that_differ_in_a_single_row_are_no_repeats():
    result = cobond.run(gains({"same": 1}), step=0.002)
    rows = result.rows.copy()
    rows[3, 2] += 1e-3
    changed = Result(result.system, rows, result.outcome, result.summary)
    assert list(charts(changed)) == ["wave.y", "same.y"]


def test_an_input_that_left_its_formula_is_not_drawn_as_that(tmp_path):
    scenario = cobond.load(heating.write(tmp_path)).drive("block.heat.Phi", formula="t")
    with cobond.Simulation(scenario) as simulation:
        simulation.advance(2)
        assert "block.heat.Phi" in charts(simulation.result)
        simulation.set("block.heat.Phi", 0)
        simulation.advance(2)
    assert "block.heat.Phi" not in charts(simulation.result)


def test_units_follow_a_table_and_their_kind_but_a_prefix_does_not_spread(tmp_path):
    (tmp_path / "heat.csv").write_text("time [s],heat [kW]\n0,0\n10,0.01\n")
    scenario = cobond.load(heating.write(tmp_path))
    scenario.drive("block.heat.Phi", table="heat.csv")
    scenario.add("other", "ThermalNode").drive("other.heat.Phi", formula="3 * t")
    section = Section(cobond.run(scenario, stop_time="9000 ms"), None)
    finals = {s.name: (shown.of(s.final), shown.unit) for s, shown, _ in section.rows}
    assert finals["block.heat.Phi"] == (pytest.approx(0.009), "kW")
    assert finals["other.heat.Phi"] == (pytest.approx(27), "W")
    assert finals["other.T"][1] == "degC"
    assert (section.time.unit, section.time.of(9)) == ("ms", pytest.approx(9000))


def test_groups_nested_names_and_numbered_names_fold():
    names = ["car_left_a", "car_left_b", "car_c", "n_1", "n_2", "n_3", "x", "y"]
    boxes = diagram(build_system(gains(dict.fromkeys(names, 1), groups={"pair": ["x", "y"]})))[
        "boxes"
    ]
    parents = {b["name"]: b["parent"] is not None and boxes[b["parent"]]["name"] for b in boxes}
    assert parents == {
        **dict.fromkeys(["wave", "car", "n_*", "pair"], False),
        **dict.fromkeys(["car_left", "car_c"], "car"),
        **dict.fromkeys(["car_left_a", "car_left_b"], "car_left"),
        **dict.fromkeys(["n_1", "n_2", "n_3"], "n_*"),
        **dict.fromkeys(["x", "y"], "pair"),
    }


def test_a_run_that_diverged_or_has_no_rows_still_has_a_page(tmp_path):
    result = cobond.run(heating.write(tmp_path))
    wild = result.rows.copy()
    wild[-4:, 1] = 1e308, -1e308, np.inf, np.nan
    for rows in (wild, wild[:1], wild[:0]):
        page = Result(result.system, rows, result.outcome, result.summary).report(
            tmp_path / "p.html"
        )
        assert ('id="signal-0"' in page.read_text(encoding="utf-8")) == bool(len(rows))
