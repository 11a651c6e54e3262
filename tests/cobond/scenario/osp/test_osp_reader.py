"""OSP systems, held against recurrences written out by hand, and against libcosim."""

import importlib.util
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import cobond
from cobond.scenario.build import build_system
from cobond_fmus.export.compiler import find_compiler
from support import foreign
from support.optional import need

SPACE = "http://opensimulationplatform.com/MSMI/OSPSystemStructure"
HEAD = "<EndTime>1</EndTime><BaseStepSize>0.01</BaseStepSize><Algorithm>fixedStep</Algorithm>"
PORT = """<LinearMechanicalPort name="the port">
<Force name="F"><Variable ref="{}"/></Force>
<LinearVelocity name="v"><Variable ref="{}"/></LinearVelocity></LinearMechanicalPort>"""
GROUPS = {
    "Mass": PORT.format("flange.F", "flange.v") + '<Generic name="x"><Variable ref="x"/></Generic>',
    "Spring": PORT.format("b.F", "a.v"),
    "Gain": '<Generic name="u"><Variable ref="u"/></Generic>',
}


@pytest.fixture(scope="module")
def fmus(tmp_path_factory):
    need(find_compiler(), "needs a C compiler")
    folder = tmp_path_factory.mktemp("fmus")
    for model, groups in GROUPS.items():
        cobond.build(model, folder, fmi=2)
        (folder / f"{model}_OspModelDescription.xml").write_text(
            f"<OspModelDescription><VariableGroups>{groups}</VariableGroups></OspModelDescription>"
        )
    return folder


@pytest.fixture
def write(fmus, tmp_path):
    shutil.copytree(fmus, tmp_path / "fmus")
    (tmp_path / "config").mkdir()

    def write(simulators, connections="", functions="", head=HEAD, tail=""):
        path = tmp_path / "config" / "OspSystemStructure.xml"
        connections = connections and f"<Connections>{connections}</Connections>"
        path.write_text(
            f'<OspSystemStructure xmlns="{SPACE}" version="0.1">{head}<Simulators>{simulators}'
            f"</Simulators><Functions>{functions}</Functions>{connections}{tail}"
            "</OspSystemStructure>"
        )
        return path

    return write


def simulator(name, model, more="", **values):
    listed = "".join(
        f'<InitialValue variable="{key}"><Real value="{value}"/></InitialValue>'
        for key, value in values.items()
    )
    inside = f"<InitialValues>{listed}</InitialValues>"
    return f'<Simulator name="{name}" source="../fmus/{model}.fmu" {more}>{inside}</Simulator>'


def end(kind, text):
    owner, name = text.split(":")
    return f'<{kind} {"function" if "Signal" in kind else "simulator"}="{owner}" name="{name}"/>'


def joined(one, other, kind="Variable", more=""):
    return f"<{kind}Connection {more}>{end(kind, one)}{end(kind, other)}</{kind}Connection>"


def signal(port, variable, group=""):
    ends = end(f"Signal{group}", port) + end(f"Variable{group}", variable)
    return f"<Signal{group}Connection>{ends}</Signal{group}Connection>"


SWING = simulator("the mass", "Mass", v=1) + simulator("spring", "Spring", k=25)
WIRES = joined("spring:a.v", "the mass:flange.v") + joined("spring:b.F", "the mass:flange.F")
MARKED = WIRES.replace("<VariableConnection ", '<VariableConnection powerBond="p"')
BOND = joined("the mass:the port", "spring:the port", "VariableGroup")
SENSORS = "".join(simulator(name, "Gain") for name in "abc")
FUNCTIONS = (
    '<LinearTransformation name="line" factor="2" offset="3"/><Sum name="sum" inputCount="3"/>'
    '<VectorSum name="vector" inputCount="2" dimension="1"/>'
)
THROUGH_FUNCTIONS = "".join(
    [
        signal("line:in", "the mass:x") + signal("line:out", "a:u"),
        signal("sum:in[0]", "the mass:x") + signal("sum:in[1]", "the mass:flange.v"),
        signal("sum:in[2]", "spring:b.F") + signal("sum:out", "b:u"),
        signal("vector:in[0]", "the mass:x", "Group"),
        signal("vector:in[1]", "the mass:x", "Group") + signal("vector:out", "c:u", "Group"),
    ]
)


@pytest.mark.parametrize(("connections", "bonds"), [(WIRES, 0), (MARKED, 1), (BOND, 1)])
def test_it_runs_as_a_classical_master_at_the_files_step(write, connections, bonds):
    result = cobond.run(write(SWING, connections))
    assert len(result.system.bonds) == bonds
    # With both inputs held, the mass and the spring take Euler's steps.
    expected = ((1 + 0.05j) ** np.arange(101)).real
    np.testing.assert_allclose(result["the mass.v"], expected, atol=1e-9)


def test_a_tolerance_gives_the_true_swing(write):
    result = cobond.run(write(SWING, BOND), tolerance=1e-5)
    np.testing.assert_allclose(result["the mass.v"], np.cos(5 * result.time), atol=2e-5)


def test_functions_act_without_lag(write):
    result = cobond.run(write(SWING + SENSORS, BOND + THROUGH_FUNCTIONS, FUNCTIONS))
    x, v, force = (result[name][:-1] for name in ("the mass.x", "the mass.v", "spring.b.F"))
    # The gains that show them are FMUs, and so are one step late.
    for name, expected in (("a.y", 2 * x + 3), ("b.y", x + v + force), ("c.y", 2 * x)):
        np.testing.assert_allclose(result[name][1:], expected, atol=1e-12)


def libcosim_rows(path, names, scratch):
    need(importlib.util.find_spec("libcosimpy"), "needs libcosimpy")
    script = Path(foreign.__file__).with_name("peers.py")
    printed = subprocess.check_output(
        [sys.executable, script, "libcosimpy", path, "0.01", "1", *names],
        text=True,
        env={**os.environ, "TMPDIR": str(scratch)},
        timeout=300,
    )
    return json.loads(printed.partition("ROWS")[2].splitlines()[0])


def test_libcosim_gives_the_same_rows(write, tmp_path):
    slow = SWING.replace('Spring.fmu"', 'Spring.fmu" stepSize="0.025"')
    path = write(slow + SENSORS, BOND + THROUGH_FUNCTIONS, FUNCTIONS)
    names = ["the mass.x", "spring.b.F", "a.y", "c.y"]
    rows = libcosim_rows(path, names, tmp_path)
    result = cobond.run(path)
    np.testing.assert_allclose(np.transpose([result[n][10::10] for n in names]), rows, atol=1e-9)
    assert "spring steps by 0.02 s, not 0.025 s" in " ".join(result.warnings)


def test_it_can_be_exported_as_an_ssp(write, tmp_path):
    path = write(SWING, BOND)
    exported = cobond.export(path, tmp_path / "swing.ssp")
    np.testing.assert_array_equal(
        cobond.run(exported)["the_mass.v"], cobond.run(path)["the mass.v"]
    )


def test_an_fmi_1_fmu_is_read_before_it_is_fed(write, tmp_path):
    foreign.lag(tmp_path / "fmus" / "lag.fmu", 1)
    path = write(simulator("lag", "lag") + simulator("zero", "Gain"), joined("zero:y", "lag:u"))
    assert cobond.run(path)["lag.x"][-1] == pytest.approx(np.exp(-1))


ECCO = {
    **{"SafetyFactor": 0.9, "StepSize": 1e-3, "MinimumStepSize": 1e-4, "MaximumStepSize": 0.01},
    **{"MinimumChangeRate": 0.2, "MaximumChangeRate": 1.5, "ProportionalGain": 0.2},
    **{"IntegralGain": 0.15, "RelativeTolerance": 1e-3, "AbsoluteTolerance": 1e-4},
}


def test_ecco_takes_the_steps_of_libcosim_until_a_tolerance_is_given(write, tmp_path):
    settings = "".join(f"<{tag}>{value}</{tag}>" for tag, value in ECCO.items())
    tail = f"<EccoConfiguration>{settings}</EccoConfiguration>"
    marked = re.sub(r'(a\.v|flange\.F)"', r'\1" causality="input"', MARKED)
    marked = re.sub(r'(b\.F|flange\.v)"', r'\1" causality="output"', marked)
    path = write(SWING, marked, head=HEAD.replace("fixedStep", "ecco"), tail=tail)
    true = cobond.run(path, tolerance=1e-5)
    np.testing.assert_allclose(true["the mass.v"], np.cos(5 * true.time), atol=2e-5)
    seen = []

    class Observer:
        def observe(self, run):
            seen.append(run["the mass.v"])

    cobond.run(path, observers=[Observer()])
    every_tenth_step = libcosim_rows(path, ["the mass.v"], tmp_path)
    np.testing.assert_allclose(seen[10:101:10], np.ravel(every_tenth_step), atol=1e-7)


def test_what_is_changed_or_left_out_is_said(write, tmp_path):
    proxied = simulator("1.mass", "mass").replace("../", "proxyfmu://localhost?file=../")
    path = write(proxied + simulator("g", "Gain", u=2), head="")
    (path.parent / "scenarios").mkdir()
    (path.parent / "scenarios" / "storm.json").write_text("{}")
    system = build_system(path)
    assert (system.name, system.settings.step) == (tmp_path.name, 0.1)
    assert [member.process for member in system.members] == [True, None]
    assert system.members[1].values == {"u": 2}
    for text in ("is called _1_mass", "not applied: storm.json", "runs to t = 1 s"):
        assert text in " ".join(system.warnings)


def test_a_scenario_file_is_the_timeline_of_its_system(write):
    head = "<StartTime>2</StartTime><BaseStepSize>0.25</BaseStepSize>"
    path = write(simulator("g", "Gain", u=1), head=head).with_name("scenarios") / "storm.json"
    path.parent.mkdir()
    events = [{"time": 0.25, "value": 5}, {"time": 0.75, "action": "reset"}]
    defaults = {"model": "g", "variable": "u", "action": "override"}
    path.write_text(json.dumps({"defaults": defaults, "events": events, "end": 1.25}))
    result = cobond.run(path, record=["g.u"])
    assert result.time.tolist() == [2, 2.25, 2.5, 2.75, 3, 3.25]
    assert result["g.u"].tolist() == [1, 5, 5, 1, 1, 1]
    path.write_text(path.read_text().replace("reset", "ramp"))
    with pytest.raises(cobond.InputError, match=r"events\[2\]: there is no action 'ramp'"):
        cobond.load(path)


def test_a_yaml_file_biases_and_overrides_inputs_and_outputs(write):
    line = '<LinearTransformation name="line" factor="2" offset="3"/>'
    gains = simulator("a", "Gain", u=1) + simulator("b", "Gain") + simulator("c", "Gain", u=4)
    through = signal("line:in", "a:y") + signal("line:out", "b:u")
    path = write(gains, through, line, "<BaseStepSize>0.25</BaseStepSize>").with_name("storm.yml")
    path.write_text(
        "defaults: {model: a, variable: y, action: bias}\nend: 1\nevents:\n"
        "  - {time: 0, action: reset}\n"
        "  - {time: 25e-2, value: 1e1}\n"
        "  - {time: 0.5, value: -1, action: override}\n"
        "  - {time: 0.75, action: reset}\n"
        "  - {time: 0.5, model: c, variable: u, value: 0.5}\n"
    )
    result = cobond.run(path, record=["b.u", "c.u"])
    assert result["b.u"].tolist() == [5, 25, 1, 5, 5]
    assert result["c.u"].tolist() == [4, 4, 4.5, 4.5, 4.5]


def test_units_that_differ_are_not_converted(write):
    path = write(SWING, joined("the mass:x", "spring:a.v"))
    system = build_system(path)
    assert [gain for _, gain in system.links[0].terms] == [1]
    assert "is in m and feeds spring.a.v" in " ".join(system.warnings)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("Mass.fmu", "Mas.fmu", "the mass: .* Did you mean Mass.fmu"),
        ("../fmus/Mass", "fmu-proxy://localhost/Mass", "not a local file"),
        ('name="b" source', 'name="a" source', "two simulators are named a"),
        ('variable="k"', 'variable="kk"', "spring has no variable kk"),
        ('<Real value="25"', '<String value="25"', "type Real, not String"),
        ('"spring" name="the port"', '"spring" name="the prot"', "Did you mean the port"),
        ('"spring" name="the port"', '"a" name="u"', "groups of one shape"),
        ('"spring" name="the port"', '"the mass" name="the port"', "an output to an input"),
        ('inputCount="3"', 'inputCount="4000000000"', r"connected to its signal in\[3\]"),
        ('inputCount="3"', 'inputCount="2"', r"has no signal in\[2\]"),
        ('<Sum name="sum" inputCount="3"/>', "", "no function sum"),
        ("fixedStep", "magic", "no Algorithm 'magic'"),
        ("EndTime", "StopTime", "StopTime is unknown"),
        ("OspSystemStructure", "LogConfig", "not an OspSystemStructure"),
    ],
)
def test_a_fault_is_named(write, old, new, message):
    path = write(SWING + SENSORS, BOND + THROUGH_FUNCTIONS, FUNCTIONS)
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(cobond.InputError, match=f"^OspSystemStructure.xml: .*{message}"):
        cobond.load(path)


def test_a_signal_is_added_only_to_an_earlier_one():
    signals = [{"from": "a.y", "to": "b.u", "add": True}]
    components = {name: {"model": "Gain"} for name in "ab"}
    with pytest.raises(cobond.InputError, match="with an earlier signal"):
        build_system({"components": components, "connections": {"signals": signals}}, stop_time=1)
