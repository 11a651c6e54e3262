"""Every type of variable, arrays and clocks, through a real FMU."""

from itertools import pairwise

import numpy as np
import pytest

import cobond
from cobond.importer import open_fmu
from support.foreign import INTEGERS, Row, lag, part, passer, scenario

both_engines = pytest.mark.parametrize("engine", ["kernel", "fmpy"])


def chain(folder, inputs, names="abc"):
    """Each input's value passes through all of them. The last link is listed first."""
    kinds = [name.removesuffix("_in") for name in inputs]
    pairs = list(pairwise(names))[::-1]
    signals = [(f"{a}.{kind}_out", f"{b}.{kind}_in") for a, b in pairs for kind in kinds]
    given = {f"a.{name}": value for name, value in inputs.items()}
    return scenario({name: part(folder) for name in names}, signals, inputs=given)


@both_engines
def test_every_numeric_type_passes_unchanged_at_its_extremes(tmp_path, engine):
    values = {"Float64": 0.1, "Float32": 0.25, "Boolean": True, "Enumeration": 3}
    for kind in INTEGERS:
        bits = min(int(kind.lstrip("UInt")), 53)
        values[kind] = 2**bits - 1 if kind.startswith("U") else -(2 ** (bits - 1))
    system = chain(passer(tmp_path), {f"{kind}_in": value for kind, value in values.items()})
    result = cobond.run(system, engine=engine, step=0.05)
    assert {kind: set(result[f"c.{kind}_out"]) for kind in values} == {
        kind: {value} for kind, value in values.items()
    }


@both_engines
@pytest.mark.parametrize(("kind", "value"), [("Int64", -(2**53) - 1), ("UInt64", 2**64 - 1)])
@pytest.mark.parametrize("own", [{}, {"step": 0.1}])
def test_an_integer_that_a_double_would_round_is_refused(tmp_path, engine, kind, value, own):
    system = scenario({"a": part(passer(tmp_path)) | own}, inputs={f"a.{kind}_in": value})
    with pytest.raises(cobond.RunFailed, match=rf"a\.{kind}_out is {value}, .* 2\^53"):
        cobond.run(system, engine=engine, step=0.05)
    assert cobond.run(system, engine=engine, step=0.05, record=["a.length"]).time[-1] == 1


@both_engines
def test_a_formula_cannot_give_an_integer_that_it_has_rounded(tmp_path, engine):
    system = scenario({"a": part(passer(tmp_path))}, inputs={"a.Int64_in": {"formula": "2^53 + 1"}})
    with pytest.raises(cobond.RunFailed, match=r"a\.Int64_in = .* 2\^53"):
        cobond.run(system, engine=engine, step=0.05, record=["a.length"])


@pytest.mark.parametrize("own", [{}, {"step": 0.1}])
def test_an_integer_is_not_wrapped_into_a_narrower_type(tmp_path, own):
    folder = passer(tmp_path)
    inputs = {"a.Int32_in": {"formula": "300 * floor(2 * t)"}}
    parts = {"a": part(folder), "b": part(folder) | own}
    with pytest.raises(cobond.RunFailed, match=r"b\.Int8_in = 300 does not fit"):
        cobond.run(scenario(parts, [("a.Int32_out", "b.Int8_in")], inputs=inputs), step=0.05)


@both_engines
def test_text_and_bytes_are_through_a_chain_from_the_first_row(tmp_path, engine):
    system = chain(passer(tmp_path), {"String_in": "größe", "Binary_in": "01ff0002"})
    result = cobond.run(system, engine=engine, step=0.05)
    assert set(result["c.length"]) == {len("größe".encode())}
    assert set(result["c.checksum"]) == {258}


def test_changing_text_is_set_in_event_mode_even_if_it_is_no_utf8(tmp_path):
    folder = passer(tmp_path)
    inputs = {"a.Int32_in": {"formula": "1 + 2 * floor(2 * t)"}}
    system = scenario(
        dict.fromkeys("ab", part(folder)), [("a.tally", "b.String_in")], inputs=inputs
    )
    length = cobond.run(system, step=0.05)["b.length"]
    assert (length[1], length[9], length[11]) == (1, 1, 3)


def test_text_outputs_are_recorded_only_when_named(tmp_path):
    folder = passer(tmp_path)
    assert any("Text and bytes are recorded only" in line for line in cobond.run(folder).warnings)
    inputs, names = {"a.String_in": "é", "a.Binary_in": "00ff"}, ["a.String_out", "a.Binary_out"]
    result = cobond.run(scenario({"a": part(folder)}, inputs=inputs), record=names, step=0.5)
    assert [result[name][-1] for name in names] == ["é", "00ff"]


def test_a_variable_with_a_derivative_is_not_therefore_free_of_feed_through(tmp_path):
    rate = Row("rate", 300, "local", more='derivative="1"')
    assert open_fmu(passer(tmp_path, [rate])).variables["Float64_out"].feeds_from is None


@both_engines
def test_a_structural_parameter_sizes_arrays_whose_elements_are_wired_singly(tmp_path, engine):
    folder = passer(tmp_path)
    inputs = {"a.array_in[1]": 5.0, "a.array_in[3]": {"formula": "t"}}
    parts = {name: part(folder, size=3) for name in "ab"}
    system = scenario(parts, [("a.array_out", "b.array_in")], inputs=inputs)
    result = cobond.run(system, engine=engine, step=0.05)
    found = np.array([result[f"b.array_out[{n}]"] for n in (1, 2, 3)]).T
    assert found == pytest.approx(np.array([[5, 0, time] for time in result.time]))


def test_fmi_1_takes_several_booleans_at_once(tmp_path):
    folder = lag(tmp_path, 1)
    signals = [("a.out0", "b.in1"), ("a.out1", "b.in0")]
    system = scenario(dict.fromkeys("ab", part(folder)), signals, inputs={"a.in0": True})
    result = cobond.run(system, step=0.05)
    assert (result["b.out0"][-1], result["b.out1"][-1]) == (0, 1)


def test_the_lag_of_a_discrete_signal_through_an_fmu_is_told(tmp_path):
    parts = {"a": part(passer(tmp_path / "a")), "b": part(lag(tmp_path / "b", 1))}
    inputs = {"a.Boolean_in": {"formula": "t >= 0.5"}}
    system = scenario(parts, [("a.Boolean_out", "b.in0")], inputs=inputs)
    result = cobond.run(system, step=0.05, degree=0)
    assert (result["a.Boolean_out"][10], result["b.out0"][10], result["b.out0"][11]) == (1, 0, 1)
    assert any("lags it by a step" in warning for warning in result.warnings)


def test_without_event_mode_triggered_clocks_are_left_alone_and_refused_by_name(tmp_path):
    rows = [Row("tick", 300, "input", "Clock", more='intervalVariability="triggered"')]
    folder = passer(tmp_path, [*rows, Row("sample", 105, "output", "Int32", more='clocks="300"')])
    description = folder / "modelDescription.xml"
    description.write_text(description.read_text().replace('hasEventMode="true"', ""))
    system = scenario({"a": part(folder)})
    findings = cobond.inspect(system).fmus[0].findings
    assert any("tick (a clock of an FMU without Event Mode)" in each for each in findings)
    with pytest.raises(cobond.InputError, match=r"a\.sample is a clocked variable"):
        cobond.run(system, record=["a.sample"])
