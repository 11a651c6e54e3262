"""SSD files as other tools write them, run with FMUs whose outputs can be worked out by hand."""

import math
import shutil

import pytest

import cobond
from cobond.scenario.build import build_system
from cobond_fmus.export.cache import cached_fmus
from cobond_fmus.export.compiler import find_compiler
from cobond_fmus.recipe import Recipe
from support import foreign
from support.optional import need

MODELS = ("Gain", "Mass", "VelocitySource", "ThermalNode")
SPACE = "http://ssp-standard.org/SSP1/SystemStructure"
UNITS = """<Units>
<Unit name="g"><BaseUnit kg="1" factor="0.001"/></Unit>
<Unit name="km/h"><BaseUnit m="1" s="-1" factor="0.2777777777777778"/></Unit>
<Unit name="celsius"><BaseUnit K="1" offset="273.15"/></Unit></Units>"""


@pytest.fixture
def folder(tmp_path):
    need(find_compiler(), "needs a C compiler")
    (tmp_path / "system").mkdir()
    for name, path in zip(MODELS, cached_fmus(map(Recipe, MODELS), "native"), strict=True):
        shutil.copy(path, tmp_path / "system" / f"{name}.fmu")
    return tmp_path / "system"


def element(tag, inside="", **attributes):
    return f"<{tag} {' '.join(f'{k}={str(v)!r}' for k, v in attributes.items())}>{inside}</{tag}>"


def fmu(name, model="Gain", inside="", **attributes):
    return element("Component", inside, **{"name": name, "source": f"{model}.fmu", **attributes})


def system(name, parts, links=(), inside="", **attributes):
    body = element("Elements", "".join(parts)) + element("Connections", "".join(links))
    return element("System", inside + body, name=name, **attributes)


def connectors(**kinds):
    """Each as a kind, or as a kind and a unit."""
    listed = ""
    for name, text in kinds.items():
        kind, *unit = text.split()
        typed = element("Real", unit=unit[0]) if unit else "<Real/>"
        listed += element("Connector", typed, name=name, kind=kind)
    return element("Connectors", listed)


def link(start, end, inside="", **attributes):
    for side, text in (("start", start), ("end", end)):
        owner, _, attributes[f"{side}Connector"] = text.rpartition(":")
        attributes.update({f"{side}Element": owner} if owner else {})
    return element("Connection", inside, **attributes)


def linear(factor=1, offset=0):
    return element("LinearTransformation", factor=factor, offset=offset)


def mapping(kind, table):
    entries = "".join(element("MapEntry", source=a, target=b) for a, b in table.items())
    return element(f"{kind}MappingTransformation", entries)


def values(given):
    typed = {n: x if isinstance(x, str) else element("Real", value=x) for n, x in given.items()}
    listed = "".join(element("Parameter", text, name=name) for name, text in typed.items())
    return element("ParameterSet", element("Parameters", listed) + UNITS, version="1.0", name="p")


def binding(given, entries=None, **attributes):
    inside = element("ParameterValues", values(given))
    if entries is not None:
        inside += element("ParameterMapping", element("ParameterMapping", entries))
    return element("ParameterBinding", inside, **attributes)


def bound(*bindings):
    texts = (binding(b) if isinstance(b, dict) else b for b in bindings)
    return element("ParameterBindings", "".join(texts))


def notes(text):
    return element("Annotations", element("Annotation", text, type="some.tool"))


def write(folder, top, name="SystemStructure.ssd", experiment="", version="2.0"):
    default = element("DefaultExperiment", experiment, startTime=1, stopTime=2)
    attributes = {"xmlns": f"{SPACE}Description", "version": version, "name": "s"}
    (folder / name).write_text(
        element("SystemStructureDescription", top + UNITS + default, **attributes)
    )
    return folder / name


def finals(path, **options):
    result = cobond.run(path, **options)
    return {name: result[name][-1] for name in result}


def packed(folder):
    archive = shutil.make_archive(str(folder.with_name("packed")), "zip", folder)
    return shutil.move(archive, folder.with_name("packed.ssp"))


ONE = fmu("one", inside=bound({"u": 1}))


@pytest.mark.parametrize("is_packed", [False, True])
def test_signals_cross_nested_systems_whichever_way_they_are_written(folder, is_packed):
    inner = system(
        "in ner",
        [fmu("g.1", inside=bound({"k": 10}))],
        [link("g.1:u", "a", linear(2, 1)), link("b", "g.1:y", linear(-1))],
        connectors(a="input", b="output"),
    )
    links = [link("one:y", "in ner:a", linear(3, 4)), link("last:u", "in ner:b")]
    path = write(folder, system("top", [ONE, inner, fmu("last")], links))
    result = cobond.run(packed(folder) if is_packed else path)
    assert (result.time[0], result.time[-1]) == (1, 2)
    assert result["in_ner_g_1.y"][-1] == 150
    assert result["last.y"][-1] == -150


def test_later_and_outer_bindings_win(folder):
    parts = [fmu(name, inside=bound({"k": 1, "u": 1}, {"k": 2})) for name in "abcd"]
    inner = system("s", parts, inside=bound({"b.k": 3, "c.k": 3, "d.k": 3}))
    outer = bound({"s.c.k": 4, "s.d.k": 4, "s.x.k": 9}, binding({"k": 5}, prefix="s.d."))
    result = cobond.run(write(folder, system("top", [inner], inside=outer)))
    assert [result[f"s_{name}.y"][-1] for name in "abcd"] == [2, 3, 4, 5]
    assert result.warnings == ["SystemStructure.ssd: Bound values that match nothing: s.x.k."]


def test_a_name_that_two_variables_share_sets_both(folder):
    parts = [system("a", [fmu("b")]), fmu("a.b"), fmu("a_b")]
    top = system("top", parts, inside=bound({"a.b.u": 7}))
    assert finals(write(folder, top)) == {"a_b_2.y": 7, "a_b_3.y": 7, "a_b.y": 0}


def test_a_systems_connectors_pass_their_bound_values_on(folder):
    inner = system(
        "s",
        [fmu("a"), fmu("b")],
        [link("gain", "a:k", linear(2)), link("b:k", "gain"), link("u", "a:u"), link("u", "b:u")],
        connectors(gain="parameter", u="input") + bound({"gain": 100, "u": 1}),
    )
    top = system("top", [inner], [link("K", "s:gain")], connectors(K="parameter") + bound({"K": 3}))
    assert finals(write(folder, top)) == {"s_a.y": 6, "s_b.y": 3}
    top = system("top", [inner], inside=bound({"s.b.k": 5}))
    assert finals(write(folder, top), set={"s_a.u": 2}) == {"s_a.y": 400, "s_b.y": 5}


def test_a_mapping_renames_converts_and_then_transforms(folder):
    grams = element("Real", value=500, unit="g")
    (folder / "my values.ssv").write_text(values({"weight": grams, "a.x": 9}))
    entries = element("MappingEntry", linear(2, 1), source="weight", target="a.m")
    entries += element("MappingEntry", source="weight", target="b.m", suppressUnitConversion="true")
    (folder / "map.ssm").write_text(element("ParameterMapping", entries, version="2.0"))
    inside = element("ParameterMapping", source="map.ssm")
    outer = bound(element("ParameterBinding", inside, source="my%20values.ssv"))
    warm = bound({"T": element("Real", value=20, unit="celsius")})
    parts = [fmu("a", "Mass"), fmu("b", "Mass"), fmu("c", "ThermalNode", warm)]
    members = build_system(write(folder, system("top", parts, inside=outer))).members
    assert [member.values for member in members] == [{"m": 2.0}, {"m": 500.0}, {"T": 293.15}]


def test_units_convert_before_the_transformation_unless_suppressed(folder):
    foreign.oscillator(folder / "box.fmu", 3)  # Its speed is in mm/s.
    moving = fmu("box", "box", bound({"v": 2000}))
    inner = system(
        "s", [fmu("d", "VelocitySource")], [link("v", "d:v")], connectors(v="input km/h")
    )
    bare = system("t", [fmu("e", "VelocitySource")], [link("v", "e:v")], connectors(v="input"))
    links = [
        link("box:v", "a:v"),
        link("box:v", "b:v", linear(3, 1)),
        link("box:v", "c:v", linear(3, 1), suppressUnitConversion="true"),
        link("box:v", "s:v", linear(1, 36)),
        link("box:v", "t:v", linear(1, 36)),
    ]
    parts = [moving, *(fmu(name, "VelocitySource") for name in "abc"), inner, bare]
    found = finals(write(folder, system("top", parts, links)))
    speeds = [found[f"{name}.flange.v"] for name in ("a", "b", "c", "s_d", "t_e")]
    assert speeds == pytest.approx([2, 7, 6001, 12, 38], rel=1e-9)


def test_values_of_other_types_and_their_mappings(folder):
    description = foreign.passer(folder / "types.fmu") / "modelDescription.xml"
    items = '<Item name="low" value="4"/><Item name="high" value="9"/>'
    types = element("TypeDefinitions", element("EnumerationType", items, name="Level"))
    text = description.read_text().replace("<ModelVariables>", types + "<ModelVariables>")
    description.write_text(text.replace("<Enumeration ", '<Enumeration declaredType="Level" '))
    given = {
        "n": element("Int32", value=1),
        "level": element("Enumeration", value="top"),
        "size": element("UInt64", value=3),
        "array_in": element("Float64", value="1 2 3.5"),
        "String_in": element("String", element("Value", value="four")),
    }
    entries = element("MappingEntry", mapping("Integer", {1: -8}), source="n", target="Int32_in")
    renaming = mapping("Enumeration", {"top": "high"})
    entries += element("MappingEntry", renaming, source="level", target="Enumeration_in")
    parts = [fmu("a", "types", bound(given, binding(given, entries))), fmu("b", "types")]
    links = [link("a:Boolean_out", "b:Boolean_in", mapping("Boolean", {"false": "true"}))]
    found = finals(write(folder, system("top", parts, links)))
    names = ("a.Int32_out", "a.Enumeration_out", "a.array_out[3]", "a.length", "b.Boolean_out")
    assert [found[name] for name in names] == [-8, 9, 3.5, 4, 1]
    links = [link("a:Int32_out", "b:Int32_in", mapping("Integer", {1: 2, -8: 5}))]
    assert finals(write(folder, system("top", parts, links)))["b.Int32_out"] == 5


def test_items_are_mapped_between_running_fmus_and_survive_an_export(folder):
    foreign.habits(folder / "habits.fmu", 3, event_mode=True)
    parts = [fmu(name, "habits") for name in "abc"]
    links = [link("a:lever", "b:gear", mapping("Enumeration", {"high": "low"}))]
    path = write(folder, system("top", parts, [*links, link("a:lever", "c:gear")]))
    cobond.export(path, folder / "again.ssp", stop_time=3, start_time=0)
    for source in (path, folder / "again.ssp"):
        result = cobond.run(source, start_time=0, stop_time=2, step=0.5, output_interval=1)
        assert result["b.seen"].tolist() == [10, -1, 10]
        assert result["c.seen"].tolist() == [20, -1, 10]


def test_the_outer_binding_wins_whichever_alias_it_names(folder):
    foreign.habits(folder / "habits.fmu", 3)
    inner = fmu("a", "habits", bound({"p2": 2, "p": 3}))
    assert finals(write(folder, system("top", [inner], inside=bound({"a.p2": 7}))))["a.z"] == 7


def test_a_value_may_be_infinite(folder):
    foreign.habits(folder / "habits.fmu", 2)
    values = {"p": element("Real", value="INF"), "unknown": element("Real", value="NaN")}
    path = write(folder, system("top", [fmu("a", "habits", bound(values))]))
    result = cobond.run(path, start_time=0, stop_time=1, step=1)
    assert result["a.z"][-1] == 100
    assert result.summary["fmus"]["a"]["values"] == {"p": "INF"}


def test_a_component_may_be_another_ssd_an_ssp_or_a_system_of_the_same_file(folder):
    inside = connectors(a="input", b="output") + bound({"g.k": 2})
    stage = system("stage", [fmu("g")], [link("a", "g:u"), link("g:y", "b")], inside, id="stage")
    write(folder, stage, "Variant.ssd")
    shutil.move(packed(folder), folder / "sub.ssp")
    parts = [
        ONE,
        stage,
        fmu("p", source="Variant.ssd", type="application/x-ssp-definition"),
        fmu(
            "q",
            "",
            bound({"g.k": 5}),
            source="sub.ssp#Variant.ssd",
            type="application/x-ssp-package",
        ),
        fmu("r", source="#stage", type="application/x-ssp-definition"),
    ]
    pairs = [("one:y", "stage:a"), ("stage:b", "p:a"), ("p:b", "q:a"), ("q:b", "r:a")]
    assert finals(write(folder, system("top", parts, [link(*p) for p in pairs])))["r_g.y"] == 40


def test_a_signal_dictionary_carries_a_signal_into_a_subsystem(folder):
    def bus(kind):
        return element("SignalDictionaryReference", connectors(x=kind), name="bus", dictionary="d")

    entries = element("SignalDictionary", element("DictionaryEntry", "<Real/>", name="x"))
    dictionaries = element("SignalDictionaries", element("SignalDictionary", entries, name="d"))
    inner = system("s", [bus("inout"), fmu("g")], [link("g:u", "bus:x")])
    top = system(
        "top", [ONE, bus("input"), inner], [link("one:y", "bus:x", linear(4))], dictionaries
    )
    assert finals(write(folder, top))["s_g.y"] == 4


def test_values_inside_an_fmu_and_undeclared_prefixes_are_read(folder):
    (foreign.lag(folder / "lag.fmu", 2) / "start.ssv").write_text(
        '<ssv:ParameterSet version="1.0"><ssv:Parameters><ssv:Parameter name="x">'
        '<ssv:Real value="3"/></ssv:Parameter></ssv:Parameters></ssv:ParameterSet>'
    )
    inside = bound(element("ParameterBinding", source="start.ssv", sourceBase="component"))
    found = finals(write(folder, system("top", [fmu("lag", "lag", inside)])))
    assert found["lag.x"] == pytest.approx(3 / math.e)


def test_the_steps_of_osp_and_omsimulator_are_taken(folder):
    def built(top, experiment=""):
        return build_system(write(folder, top, experiment=experiment))

    hinted = [
        fmu(f"g{n}", inside=notes(f'<StepSizeHint value="{h}"/>'))
        for n, h in enumerate((0.025, 0.001))
    ]
    osp = notes('<Algorithm><FixedStepAlgorithm baseStepSize="1e-2"/></Algorithm>')
    found = built(system("top", hinted), osp)
    assert [found.settings.step, *(m.step for m in found.members)] == [0.01, 0.02, None]
    fixed = notes(element("SimulationInformation", '<FixedStepMaster stepSize="0.05"/>'))
    assert built(system("top", [ONE], inside=fixed)).settings.step == 0.05
    adaptive = notes('<VariableStepSolver relativeTolerance="1e-6" maximumStepSize="0.1"/>')
    settings = built(system("top", [ONE], inside=adaptive)).settings
    assert (settings.step, settings.tolerance, settings.max_step) == (None, 1e-6, 0.1)


def test_a_scenario_extends_an_ssp(folder):
    write(folder, system("top", [fmu("g", inside=bound({"k": 3}))]))
    data = {"extends": str(packed(folder)), "inputs": {"g.u": {"formula": "t"}}}
    assert finals(data) == {"g.y": 6}


def sourced(source):
    return [fmu("a", inside=bound(element("ParameterBinding", source=source)))]


@pytest.mark.parametrize(
    ("parts", "links", "message"),
    [
        ([fmu("a", source="file:Gain.fmu")], [], "no relative path"),
        (sourced("SystemStructure.ssd"), [], "not a ParameterSet"),
        ([fmu("a", "Gian")], [], "a: 'Gian.fmu' does not exist"),
        ([fmu("a", source="SystemStructure.ssd")], [], "refers to itself"),
        ([fmu("a", source="")], [], "only a design"),
        ([fmu("a", type="text/x-modelica")], [], "text/x-modelica is not supported"),
        ([fmu("a", implementation="Hardware")], [], "Hardware is not"),
        ([ONE, ONE], [], "two elements are named one"),
        ([], [], "no FMU"),
        ([ONE, fmu("a")], [link("one:y", "a:y")], "no direction"),
        ([ONE, fmu("a")], [link("one:y", "a:uu")], "Did you mean u"),
        ([ONE, fmu("a")], [link("one:y", "a:u"), link("a:u", "a:y")], "already fed by one.y"),
        ([ONE, fmu("a")], [link("one:y", "a:k")], "to a parameter is not supported"),
        ([ONE, fmu("a")], [link("one:y", "a:u", startIndices=1)], "startIndices is not"),
        ([ONE, fmu("a")], [link("one:y", "a:u", "<CubicTransformation/>")], "CubicTransformation"),
        ([ONE, fmu("a")], [link("one:y", "a:u", mapping("Boolean", {}))], "cannot act on"),
        ([ONE, fmu("a")], [link("one:y", "a:u", linear("1,5"))], "not a finite number"),
        ([fmu("a", "Mass")], [link("a:x", "a:flange.F")], "m does not convert to N"),
        ([fmu("a", inside=bound({"k": '<String value="2"/>'}))], [], "type Real, not String"),
        ([fmu("a", inside=bound(binding({}, type="text/csv")))], [], "text/csv is not supported"),
    ],
)
def test_what_cannot_be_done_is_refused_by_name(folder, parts, links, message):
    with pytest.raises(cobond.InputError, match=f"^SystemStructure.ssd: .*{message}"):
        cobond.load(write(folder, system("top", parts, links)))


@pytest.mark.parametrize("source", ["../Gain.fmu", "%2E%2E/Gain.fmu", "..\\Gain.fmu"])
def test_a_file_on_disk_may_refer_upwards_but_an_archive_may_not(folder, source):
    shutil.copy(folder / "Gain.fmu", folder.parent)
    top = system("top", [fmu("a", source=source, inside=bound({"u": 3}))])
    assert finals(write(folder, top)) == {"a.y": 3}
    with pytest.raises(cobond.InputError, match="lies outside the archive"):
        cobond.load(packed(folder))


def test_osps_proxy_gives_an_fmu_a_process_on_this_machine(folder):
    source = "proxyfmu://bench:9090?file=Gain.fmu"
    path = write(folder, system("top", [fmu("a", source=source, inside=bound({"u": 3}))]))
    result = cobond.run(path)
    assert (result["a.y"][-1], result.system.members[0].process) == (3, True)
    assert "meant for the host 'bench' run on this machine" in " ".join(result.warnings)


def test_with_no_stop_time_it_runs_for_a_second_and_says_so(folder):
    path = write(folder, system("top", [ONE, fmu("a")], [link("one:y", "a:u")]))
    path.write_text(path.read_text().replace("stopTime='2'", ""))
    result = cobond.run(path, start_time=4)
    assert result.time[-1] == 5
    assert result.warnings == ["No stop time is given, so it runs to t = 5 s. Pass --stop-time."]
    assert not cobond.run(path, stop_time=3).warnings


def test_any_variant_of_an_archive_can_be_chosen(folder):
    for name, value in (("SystemStructure.ssd", 1), ("Heavy.ssd", 2)):
        write(folder, system("top", [fmu("a", inside=bound({"u": value}))]), name)
    archive = packed(folder)
    assert finals(archive) == {"a.y": 1}
    assert finals(f"{archive}#Heavy.ssd") == finals({"extends": f"{archive}#Heavy.ssd"})
    assert finals(f"{archive}#Heavy.ssd") == {"a.y": 2}
    with pytest.raises(cobond.InputError, match="Did you mean Heavy"):
        cobond.load(f"{archive}#Heavi.ssd")


def test_an_undeclared_vendor_prefix_is_a_warning(folder):
    step = notes('<oms:FixedStepMaster stepSize="0.25" tool:mark="1"/>')
    path = write(folder, system("top", [ONE], inside=step))
    path.write_text(f"<?xml version='1.0'?><!-- <a> -->{path.read_text()}")
    built = build_system(path)
    assert built.settings.step == 0.25
    assert "does not declare: oms and tool." in built.warnings[0]


def test_a_later_version_and_a_broken_archive_are_refused(folder):
    with pytest.raises(cobond.InputError, match="SSP version '3"):
        cobond.load(write(folder, system("top", [ONE]), version="3.0"))
    (folder / "cut.ssp").write_bytes(packed(folder).read_bytes()[:100])
    with pytest.raises(cobond.InputError, match="not a readable zip"):
        cobond.load(folder / "cut.ssp")
