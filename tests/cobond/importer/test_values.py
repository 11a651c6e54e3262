"""Values reach a foreign FMU: parameters, aliases, items of enumerations and driven parameters."""

import csv

import numpy as np
import pytest

import cobond
from support import foreign, quirks

ENGINES = ("kernel", "fmpy")


def run(components, signals=(), stop_time=1.0, inputs=None, **options):
    scenario = foreign.scenario(components, (), stop_time, inputs=inputs or {})
    scenario["connections"]["signals"] = list(signals)
    return cobond.run(scenario, **options)


def test_parameters_outlast_the_reset_in_setup_experiment(tmp_path):
    result = run({"a": foreign.part(foreign.habits(tmp_path, 2), {"x": 2}, p=7)}, step=0.5)
    assert (result["a.z"][-1], result["a.x"][-1]) == (7, pytest.approx(3))
    assert not any("may not have kept" in warning for warning in result.warnings)


@pytest.mark.parametrize("fmi", [2, 3])
def test_a_value_that_the_fmu_changes_is_reported(tmp_path, fmi):
    result = run({"a": foreign.part(foreign.habits(tmp_path, fmi), p=250, k=3)}, step=0.5)
    (warning,) = (each for each in result.warnings if "may not have kept" in each)
    assert "a.p is 100.0, not 250.0." in warning
    assert "a.k" not in warning


def test_a_parameter_without_a_getter_is_reported_and_the_run_goes_on(tmp_path):
    fmu = quirks.fmu(tmp_path, flags=["-DWRITE_ONLY=ORDERS"])
    result = cobond.run(quirks.driven(fmu, orders=1), step=0.5)
    assert any("m.orders cannot be read back" in each for each in result.warnings)
    assert result["m.x"][-1] == pytest.approx(1)


def test_feed_through_is_settled_through_aliases(tmp_path):
    part = foreign.part(foreign.habits(tmp_path, 3, event_mode=True), k=0)
    checks = [{"signal": "b.y2", "value": 8, "tolerance": 1e-12}]
    scenario = foreign.scenario({"a": part, "b": part}, [("a.y2", "b.u2")], checks=checks)
    result = cobond.run({**scenario, "inputs": {"a.u2": {"formula": "1 + t"}}}, step=0.05, degree=0)
    assert result["b.y"] == pytest.approx(4 * (1 + result.time))
    assert result.passed
    assert "b.u" not in result.system.open_inputs_warning


def test_two_names_of_one_variable_cannot_be_given_two_values(tmp_path):
    fmu = foreign.habits(tmp_path, 3)
    with pytest.raises(cobond.InputError, match=r"a\.u is already fed"):
        run({"a": foreign.part(fmu)}, inputs={"a.u": {"formula": "t"}, "a.u2": 5})
    with pytest.raises(cobond.InputError, match="p and p2 are two names of one variable"):
        run({"a": foreign.part(fmu, p=2, p2=3)})
    changes = {"a.p2": 5, "a.u2": 3}
    result = run({"a": foreign.part(fmu, p=2)}, inputs={"a.u": 1}, set=changes, step=0.5)
    assert (result["a.z"][-1], result["a.y"][-1]) == (5, 7)


@pytest.mark.parametrize("fmi", [2, 3])
def test_an_enumeration_takes_only_its_items(tmp_path, fmi):
    fmu = foreign.habits(tmp_path, fmi)
    for given, number in (("high", 20), (-1, -1)):
        result = run({"a": foreign.part(fmu, mode=given)}, step=0.5, record=["a.mode"])
        assert result["a.mode"][-1] == number
    for given, remedy in ((15, "reverse = -1, low = 10 and high = 20"), ("hihg", "mean high")):
        with pytest.raises(cobond.InputError, match=f"mode has no item .*{remedy}"):
            run({"a": foreign.part(fmu, mode=given)})


def test_a_table_names_items(tmp_path):
    parts, table = {"a": foreign.part(foreign.habits(tmp_path / "a", 3, True))}, tmp_path / "g.csv"
    table.write_text("time,gear\n0,reverse\n0.5,high\n1,10\n")
    result = run(parts, inputs={"a.gear": {"table": str(table)}})
    assert result["a.seen"][[0, 9, 10, 19]].tolist() == [-1, -1, 20, 20]
    table.write_text("time,gear\n0,-1\n0.5,15\n1,20\n")
    with pytest.raises(cobond.InputError, match="row 3: gear has no item 15"):
        run(parts, inputs={"a.gear": {"table": str(table)}})


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(
    ("written", "numbers"), [({}, [20, -1, 10]), ({"high": "low", "3": 20}, [10, -1, 20])]
)
def test_connected_enumerations_go_by_name_or_by_map(tmp_path, engine, written, numbers):
    part = foreign.part(foreign.habits(tmp_path, 3, event_mode=True))
    signal = {"from": "a.lever", "to": "b.gear", "map": written}
    result = run({"a": part, "b": part}, [signal], 2.5, step=0.125, engine=engine)
    assert result["b.seen"][[0, 10, 20]].tolist() == numbers


@pytest.mark.parametrize("engine", ENGINES)
def test_a_formula_or_an_integer_that_gives_no_item_fails_the_run(tmp_path, engine):
    part = foreign.part(foreign.habits(tmp_path, 2))
    inputs = {"a.gear": {"formula": "10 if t < 0.5 else 15"}}
    with pytest.raises(cobond.RunFailed, match=r"a\.gear would be given 15 at t = 0\.5 s"):
        run({"a": part}, inputs=inputs, step=0.25, engine=engine)
    signal = {"from": "a.count", "to": "b.gear", "map": {"1": "low", "2": "high"}}
    with pytest.raises(cobond.RunFailed, match=r"b\.gear would be given 3 at t = 2 s"):
        run({"a": part, "b": part}, [signal], 3.0, step=0.25, engine=engine)


def test_a_check_names_an_item(tmp_path):
    checks = [{"signal": "a.seen", "value": item, "tolerance": 0} for item in ("low", "high")]
    scenario = foreign.scenario({"a": foreign.part(foreign.habits(tmp_path, 2))}, checks=checks)
    assert [check.passed for check in cobond.run(scenario, step=0.5).checks] == [True, False]


def test_an_item_that_the_input_lacks_is_refused(tmp_path):
    part = foreign.part(foreign.habits(tmp_path, 3, gears={"low": 10, "high": 20}))
    with pytest.raises(cobond.InputError, match=r"has the item reverse.*map = \{ reverse"):
        run({"a": part, "b": part}, [["a.lever", "b.gear"]])


@pytest.mark.parametrize(("fmi", "event_mode"), [(2, False), (3, False), (3, True)])
def test_a_tunable_parameter_follows_a_table_or_a_formula(tmp_path, fmi, event_mode):
    parts = {"a": foreign.part(foreign.habits(tmp_path / "a", fmi, event_mode))}
    (tmp_path / "k.csv").write_text("time,k\n0,3\n0.33,2\n1,2\n")
    result = run(parts, inputs={"a.k": {"table": str(tmp_path / "k.csv")}})
    assert result["a.x"] == pytest.approx(2 * result.time + np.minimum(result.time, 0.33))
    result = run(parts, inputs={"a.k": {"formula": "cos(3 * t)"}}, record=["a.x", "a.k"])
    assert result["a.x"] == pytest.approx(np.sin(3 * result.time) / 3, abs=1e-4 / 3)
    assert result["a.k"] == pytest.approx(np.cos(3 * result.time), abs=2e-4)


@pytest.mark.parametrize("interface", ["co-simulation", "model-exchange"])
def test_a_driven_mass_changes_the_acceleration(interface):
    mass = {"model": "Mass", "interface": interface}
    inputs = {"a.flange.F": 1.0, "a.m": {"formula": "1 + t"}}
    found = cobond.compare(foreign.scenario({"a": mass}, inputs=inputs))
    assert found.result["a.v"] == pytest.approx(np.log1p(found.result.time), abs=1e-4 * np.log(2))
    assert found.reference == "refined"


def test_a_fixed_parameter_cannot_be_driven(tmp_path):
    with pytest.raises(cobond.InputError, match=r"a\.p is a fixed parameter"):
        run({"a": foreign.part(foreign.habits(tmp_path, 2))}, inputs={"a.p": {"formula": "t"}})


@pytest.mark.parametrize("options", [{}, {"step": 0.01}, {"step": 0.25}, {"step": 0.2}])
def test_a_string_is_recorded_at_each_row(tmp_path, options):
    parts, hot = {"a": foreign.part(foreign.habits(tmp_path / "a", 2))}, '=hot, "very"'
    result = run(parts, record=["a.phase", "a.x"], out=tmp_path / "out", **options)
    # A fixed step of 0.2 s sees the change at 0.5 s only at 0.6 s.
    idle = 12 if options.get("step") == 0.2 else 10
    assert result["a.phase"].tolist() == ["idle"] * idle + [hot] * (21 - idle)
    with (tmp_path / "out" / "result.csv").open(newline="") as file:
        names, *rows = csv.reader(file)
    assert names == ["time", "a.x", "a.phase"]
    assert [row[2] for row in rows] == ["idle"] * idle + [f"'{hot}"] * (21 - idle)


def test_a_string_alone_is_recorded_in_parquet(tmp_path):
    parquet = pytest.importorskip("pyarrow.parquet")
    parts = {"a": foreign.part(foreign.habits(tmp_path / "a", 3))}
    result = run(parts, record=["a.phase"], out=tmp_path / "out", format="parquet")
    table = parquet.read_table(tmp_path / "out" / "result.parquet")
    assert table["a.phase"].to_pylist() == result["a.phase"].tolist()
    assert len(set(result["a.phase"])) == 2


def test_recorded_strings_return_with_a_snapshot(tmp_path):
    fmu = foreign.habits(tmp_path, 3, rollback=True)
    with cobond.Simulation(foreign.scenario({"a": foreign.part(fmu)}), record=["a.phase"]) as run:
        run.advance(0.2)
        snapshot = run.snapshot()
        run.advance(0.6)
        assert run.get("a.phase") != "idle"
        run.restore(snapshot)
        run.advance(0.2)
    assert [text for _, text in run.result.outcome.texts["a.phase"]] == ["idle"]
