"""Other people's FMUs in bonds, by declared ports and by terminals."""

import numpy as np
import pytest

import cobond
from cobond.importer import open_fmu
from support.foreign import oscillator, part, scenario


def with_terminal(folder, flow_kind):
    (folder / "terminalsAndIcons").mkdir()
    (folder / "terminalsAndIcons" / "terminalsAndIcons.xml").write_text(
        '<fmiTerminalsAndIcons fmiVersion="3.0"><Terminals>'
        '<Terminal name="rig" matchingRule="plug">'
        '<Terminal name="flange" matchingRule="plug">'
        '<TerminalMemberVariable variableName="v" memberName="v" variableKind="signal"/>'
        f'<TerminalMemberVariable variableName="u" memberName="f" variableKind="{flow_kind}"/>'
        "</Terminal></Terminal></Terminals></fmiTerminalsAndIcons>"
    )
    return folder


def on_a_spring(slider, port):
    """10 N make it gain 1 mm/s in a second, so it weighs 1e4 kg, and swings at 2 rad/s."""
    spring = {"model": "Spring", "parameters": {"k": 4e4}}
    system = scenario({"slider": slider, "spring": spring}, stop_time=3.0)
    return system | {"connections": {"bonds": [[f"slider.{port}", "spring.a"]]}}


def check_swing(result):
    assert result["slider.v"] == pytest.approx(5 * np.cos(2 * result.time), abs=1e-3)
    assert result["spring.a.F"] == pytest.approx(100 * np.sin(2 * result.time), abs=2e-2)


@pytest.mark.parametrize(("positive", "sign"), [("inward", 1), ("outward", -1)])
def test_a_declared_port_joins_a_bond_in_the_fmus_own_units(tmp_path, positive, sign):
    port = {"domain": "Translational", "effort": "u", "flow": "v", "positive": positive}
    slider = part(oscillator(tmp_path, 2), {"v": "0.005 m/s"}) | {"ports": {"end": port}}
    check_swing(cobond.run(on_a_spring(slider, "end") | {"inputs": {"slider.gear": sign}}))


@pytest.mark.parametrize("engine", ["kernel", "fmpy"])
@pytest.mark.parametrize(("positive", "sign"), [("inward", 1), ("outward", -1)])
def test_a_declared_port_is_in_the_ledger_in_joules(tmp_path, positive, sign, engine):
    port = {"domain": "Translational", "effort": "u", "flow": "v", "positive": positive}
    slider = part(oscillator(tmp_path, 2), {"v": "0.005 m/s"}) | {"ports": {"end": port}}
    system = on_a_spring(slider, "end") | {"inputs": {"slider.gear": sign}}
    energy = cobond.run(system, stop_time=0.5, tolerance=1e-6, engine=engine).summary["energy"]
    given_up = 1e4 * 0.005**2 / 2 * np.sin(1) ** 2
    assert energy["unmetered_ports"] == {"slider.end": pytest.approx(-given_up, rel=1e-4)}
    assert (energy["stored"], energy["boundary"]) == pytest.approx([given_up] * 2, rel=1e-4)
    assert abs(energy["bonds"][0]["created"]) < 1e-4 * given_up


@pytest.mark.parametrize(("kind", "sign"), [("inflow", 1), ("outflow", -1)])
def test_a_terminal_is_a_port_of_the_domain_that_its_units_show(tmp_path, kind, sign):
    slider = part(with_terminal(oscillator(tmp_path, 3), kind), {"v": 5.0})
    system = on_a_spring(slider, "rig.flange") | {"inputs": {"slider.gear": sign}}
    comparison = cobond.compare(system)
    check_swing(comparison.result)
    assert comparison.error < 1e-4


def test_a_terminal_that_carries_no_power_is_no_port(tmp_path):
    folder = with_terminal(oscillator(tmp_path, 3), "inflow")
    description = folder / "modelDescription.xml"
    description.write_text(description.read_text().replace('m="1" s="-1"', 'm="1"'))
    assert not open_fmu(folder).ports


def test_a_port_in_the_wrong_domain_is_refused_by_its_unit(tmp_path):
    port = {"domain": "Electrical", "effort": "u", "flow": "v"}
    with pytest.raises(cobond.InputError, match="dekanewton, which is no electrical effort"):
        cobond.run(scenario({"m": part(oscillator(tmp_path, 2)) | {"ports": {"end": port}}}))
