import math
import pickle

import pytest

import cobond
from cobond.scenario.build import build_system
from cobond.system import Signal
from support import heating

SUPPLIER = """<?xml version="1.0"?>
<fmiModelDescription fmiVersion="3.0" modelName="Supplier" instantiationToken="x">
  <CoSimulation modelIdentifier="supplier" canHandleVariableCommunicationStepSize="true"/>
  <UnitDefinitions>
    <Unit name="rpm"><BaseUnit s="-1" rad="1" factor="0.10471975511965977"/></Unit>
    <Unit name="kN.m"><BaseUnit kg="1" m="2" s="-2" factor="1000"/></Unit>
    <Unit name="degC"><BaseUnit K="1" offset="273.15"/></Unit>
  </UnitDefinitions>
  <DefaultExperiment startTime="1" stopTime="3" stepSize="0.25"/>
  <ModelVariables>
    <Float64 name="time" valueReference="0" causality="independent"/>
    <Float64 name="n" valueReference="1" causality="output" unit="rpm"/>
    <Float64 name="load" valueReference="2" causality="input" unit="kN.m" start="0"/>
    <Float64 name="oil" valueReference="3" causality="input" unit="degC" start="20"/>
    <UInt64 name="size" valueReference="4" causality="structuralParameter" variability="fixed"
            start="2"/>
    <Float64 name="A" valueReference="5" causality="parameter" variability="fixed" start="1 2 3 4">
      <Dimension start="2"/><Dimension valueReference="4"/></Float64>
    <Float64 name="y" valueReference="6" causality="output">
      <Dimension valueReference="4"/></Float64>
    <Int8 name="gear" valueReference="7" causality="input" start="1"/>
  </ModelVariables>
  <ModelStructure>
    <Output valueReference="1" dependencies=""/><Output valueReference="6" dependencies=""/>
    <InitialUnknown valueReference="1"/><InitialUnknown valueReference="6"/>
  </ModelStructure>
</fmiModelDescription>
"""


@pytest.fixture
def supplier(tmp_path):
    (tmp_path / "supplier").mkdir()
    (tmp_path / "supplier" / "modelDescription.xml").write_text(SUPPLIER)
    return tmp_path / "supplier"


def motor_cart():
    return cobond.load("motor_cart")


def values(system, name):
    return next(member.values for member in system.members if member.name == name)


def link_to(system, member, variable):
    return next(link for link in system.links if link.target == Signal(member, variable))


def test_values_arrive_in_their_variables_units():
    system = build_system("motor_cart", set={"cart.theta": "90 deg", "winding.L": "5 mH"})
    assert values(system, "winding") == {"R0": 2.0, "alpha": 4e-3, "T0": 293.15, "L": 0.005}
    assert values(system, "cart")["theta"] == pytest.approx(math.pi / 2)
    assert pickle.loads(pickle.dumps(system)).links == system.links


def test_a_bond_of_three_shares_one_quantity_and_sums_the_other_to_zero():
    scenario = cobond.Scenario({"experiment": {"stop_time": 1}})
    scenario.add("a", "Winding").add("node", "ThermalNode").add("b", "Winding")
    system = build_system(scenario.bond("a.heat", "node.heat", "b.heat"))
    for name in "ab":
        assert link_to(system, name, "heat.T").terms == ((Signal("node", "heat.T"), 1),)
    total = link_to(system, "node", "heat.Phi")
    assert total.terms == ((Signal("a", "heat.Phi"), -1), (Signal("b", "heat.Phi"), -1))
    assert system.bonds[0].ports[0] == ("node", "heat")


def test_open_inputs_are_listed_with_the_values_that_they_keep():
    scenario = cobond.Scenario().add("w", "Winding", start={"emf.u": 2}).drive("w.supply.u", 1)
    (warning,) = build_system(scenario, stop_time=1).warnings
    assert "w.heat.T = 293.15 K" in warning
    assert "w.emf.u = 2 V" in warning
    assert "supply" not in warning


def test_a_declared_port_joins_a_bond_in_its_own_units_and_sign(supplier):
    port = {"domain": "Rotational", "effort": "load", "flow": "n", "positive": "outward"}
    scenario = cobond.Scenario().add("s", fmu=supplier, ports={"shaft": port})
    scenario.add("c", "DCConverter").bond("s.shaft", "c.shaft")
    system = build_system(scenario, stop_time=1)
    assert link_to(system, "c", "shaft.w").terms[0][1] == pytest.approx(math.pi / 30)
    assert link_to(system, "s", "load").terms == ((Signal("c", "shaft.tau"), 0.001),)


def test_a_signal_is_converted_before_its_gain_and_offset(supplier):
    scenario = cobond.Scenario().add("s", fmu=supplier).add("node", "ThermalNode")
    scenario.connect("node.T", "s.oil", gain=2, offset="1 K")
    link = link_to(build_system(scenario, stop_time=1), "s", "oil")
    assert link.offset + link.terms[0][1] * 303.15 == pytest.approx(2 * 30 + 1)


def test_a_lone_fmu_brings_its_experiment_and_records_its_outputs(supplier):
    system = build_system(supplier)
    settings = system.settings
    assert (settings.start_time, settings.stop_time, settings.step) == (1, 3, 0.25)
    assert [c.name for c in system.columns] == ["supplier.n", "supplier.y[1]", "supplier.y[2]"]
    assert build_system(supplier, tolerance=1e-3).settings.step is None


def test_array_elements_count_from_one_and_follow_structural_parameters(supplier):
    system = build_system(supplier, set={"supplier.A[2,1]": 9})
    assert values(system, "supplier")["A"] == (1, 2, 9, 4)
    changes = {"supplier.A": [[1, 2, 3], [4, 5, 6]], "supplier.size": 3}
    system = build_system(supplier, set=changes, record=["supplier.y[3]"])
    assert values(system, "supplier")["A"] == (1, 2, 3, 4, 5, 6)
    assert system.columns[0].signal == Signal("supplier", "y", 2)


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        ("A[0,1]", 1, r"Use \[1,1\] to \[2,2\]"),
        ("A", [1, 2, 3], "has 2×2 elements, but 3"),
        ("gear", 1.5, "whole number"),
        ("gear", 200, "-128 to 127"),
        ("load", True, "takes a number"),
    ],
)
def test_a_value_of_the_wrong_shape_or_type_is_refused(supplier, name, value, cause):
    with pytest.raises(cobond.InputError, match=cause):
        build_system(supplier, set={f"supplier.{name}": value})


def test_record_takes_names_and_globs_and_checks_add_their_signals():
    scenario = motor_cart().check("copper.T", max=400)
    system = build_system(scenario, record=["winding.supply.*", "cart.x"])
    names = {column.name for column in system.columns}
    assert {"winding.supply.u", "winding.supply.i", "cart.x", "copper.T"} <= names
    assert "drum.belt.F" not in names


def test_a_tolerance_and_a_step_displace_each_other():
    fixed = motor_cart().changed({"master.step": "1 ms"})
    assert (build_system(fixed).settings.tolerance, build_system(fixed).settings.step) == (
        None,
        1e-3,
    )
    assert build_system(fixed, tolerance=1e-3).settings.step is None


def test_extends_keeps_paths_relative_to_the_file_that_wrote_them(tmp_path):
    (tmp_path / "base").mkdir()
    (tmp_path / "base" / "heat.csv").write_text("time,P\n0,1\n10,3\n")
    base = heating.TOML.replace('"5 W"', r"{ table = '.\heat.csv' }").replace("2.0,", '"$size",', 1)
    (tmp_path / "base" / "a.toml").write_text(f"{base}\n[parameters]\nsize = 2.0")
    (tmp_path / "b.toml").write_text(
        'extends = "base/a.toml"\nparameters.size = "1 kJ/K"\nmaster.step = 0.1\n'
        "components.block.parameters.R_th = 7"
    )
    system = build_system(tmp_path / "b.toml")
    assert values(system, "block") == {"C_th": 1000, "R_th": 7, "T_ambient": 293.15, "T": 293.15}
    assert (system.drives[0].source(5), system.settings.step) == (2, 0.1)
    assert values(build_system(tmp_path / "b.toml", set={"size": 4}), "block")["C_th"] == 4


def test_a_scenario_that_extends_itself_is_refused(tmp_path):
    (tmp_path / "a.toml").write_text('extends = "b.toml"')
    (tmp_path / "b.toml").write_text('extends = "a.toml"')
    with pytest.raises(cobond.InputError, match="extends itself"):
        cobond.load(tmp_path / "a.toml")


def test_remove_drops_what_the_extended_scenario_has():
    scenario = cobond.Scenario({"extends": "motor_cart", "remove": ["winding.supply.u"]})
    assert build_system(scenario).drives == ()


def test_a_set_value_displaces_a_formula():
    system = build_system("motor_cart", set={"winding.supply.u": 6})
    assert (system.drives, values(system, "winding")["supply.u"]) == ((), 6)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_scenario_may_come_from_a_windows_editor(tmp_path, encoding):
    text = heating.TOML.replace("degC", "°C").replace('"block.heat.Phi"', "block.heat.Phi")
    (tmp_path / "blöck 1.toml").write_bytes(text.replace("\n", "\r\n").encode(encoding))
    block = values(build_system(tmp_path / "blöck 1.toml"), "block")
    assert (block["T"], block["heat.Phi"]) == (293.15, 5)


def test_with_no_compiler_the_slow_path_is_taken_and_named(tmp_path, monkeypatch):
    monkeypatch.setattr("cobond.scenario.build.find_compiler", lambda: None)
    system = build_system(heating.write(tmp_path))
    assert system.members[0].fmu.is_python
    assert system.settings.engine == "fmpy"
    assert "pip install ziglang" in system.warnings[0]
    with pytest.raises(cobond.InputError, match="need a C compiler"):
        build_system(heating.write(tmp_path), backend="native")


@pytest.mark.parametrize("name", cobond.examples())
def test_every_example_fits_the_json_schema(name):
    import tomllib

    import jsonschema

    from cobond.scenario.schema import json_schema

    data = tomllib.loads(cobond.examples()[name].read_text(encoding="utf-8"))
    validator = jsonschema.Draft202012Validator(json_schema())
    assert not list(validator.iter_errors(data))
    assert list(validator.iter_errors({**data, "master": {"tolerence": 1}}))


def test_a_start_value_of_a_connected_input_is_not_passed_over():
    system = build_system("motor_cart", set={"components.cart.start.drive.F": 3})
    assert "cart.drive.F: a start value of a fed input" in system.warnings[0]
