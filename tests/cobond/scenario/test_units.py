import math

import pytest

import cobond
from cobond import InputError
from cobond.importer.description import Unit
from cobond.scenario.units import conversion, magnitude, noting_doubts, parse_unit
from support import foreign


@pytest.mark.parametrize(
    ("written", "unit", "value"),
    [
        ("10 mH", "H", 0.01),
        ("9ms", "s", 0.009),
        ("2 kOhm", "Ohm", 2000),
        ("3 Nm", "N*m", 3),
        ("20 degC", "K", 293.15),
        ("−40 °C", "K", 233.15),
        ("300 K", "degC", 26.85),
        ("4e-3 1/K", "1/K", 4e-3),
        ("4e-3/K", "1/K", 4e-3),
        ("2 degC/W", "K/W", 2),
        ("50 %", "1", 0.5),
        ("46 mNm/A", "V*s/rad", 0.046),
        ("46 mNm/A", "N*m/A", 0.046),
        ("1.5", "m", 1.5),
    ],
)
def test_a_quantity_is_the_float_of_its_decimal_value(written, unit, value):
    assert magnitude(written, parse_unit(unit)) == value


def test_turns_become_radians():
    assert magnitude("60 rpm", parse_unit("rad/s")) == pytest.approx(2 * math.pi, rel=1e-14)


def test_a_difference_of_temperatures_has_no_offset():
    assert magnitude("5 degC", parse_unit("K"), difference=True) == 5


@pytest.mark.parametrize(
    ("written", "unit", "cause"),
    [
        ("50 Hz", "rad/s", "differ by an angle"),
        ("10 mV", "H", "mV does not convert to H"),
        ("5 delta_degC", "K", "is a difference"),
        ("1,5 V", "V", "ambiguous"),
        ("1 500 V", "V", "ambiguous"),
        ("1.5.1 V", "V", "ambiguous"),
        ("1/2 V", "V", "arithmetic"),
        ("2 * 3", "1", "arithmetic"),
        ("V", "V", "no quantity"),
        ("1e999 V", "V", "not a finite"),
        (math.nan, "V", "not a finite"),
        ("3 florps", "V", "not a known unit"),
    ],
)
def test_what_could_be_misread_is_refused(written, unit, cause):
    with pytest.raises(InputError, match=cause):
        magnitude(written, parse_unit(unit))


def test_an_fmu_unit_with_only_a_name_is_read_by_that_name():
    assert conversion(Unit("bar", None), parse_unit("kPa")) == (100, 0)
    with pytest.raises(InputError, match="does not convert"):
        conversion(Unit("florps", None), parse_unit("kPa"))


def declared(name, factor=1.0, offset=0.0, **exponents):
    powers = tuple(
        exponents.get(base, 0) for base in ("kg", "m", "s", "A", "K", "mol", "cd", "rad")
    )
    return Unit(name, powers, factor, offset, is_foreign=True)


STANDARD_HERTZ, BARE_SPEED = declared("Hz", math.tau, s=-1, rad=1), declared("rad/s", s=-1)


@pytest.mark.parametrize(
    ("value", "unit", "number", "follows"),
    [
        ("50 Hz", STANDARD_HERTZ, 50, None),
        ("2 kHz", STANDARD_HERTZ, 2000, None),
        ("60 rpm", STANDARD_HERTZ, 1, None),
        ("100 rad/s", BARE_SPEED, 100, None),
        ("60 rpm", BARE_SPEED, math.tau, None),
        ("3 1/s", BARE_SPEED, 3, None),
        ("1 turn/s", declared("rpm", 1 / 60, s=-1), 60, None),
        ("1 turn/s", declared("rpm", math.tau / 60, s=-1), 60, None),
        ("1 kN*m/rad", declared("N.m/rad", kg=1, m=2, s=-2), 1000, None),
        ("1 rad", declared("deg", 0.01745, rad=1), 1 / 0.01745, None),
        ("2 km", declared("m"), 2000, None),
        ("300 K", declared("C", offset=273.15, K=1), 26.85, None),
        ("5 knobs", declared("knobs", 3, m=1), 5, None),
        ("300 K", declared("degC", K=1), 26.85, "name"),
        ("1 MPa", declared("bar", kg=1, m=-1, s=-2), 10, "name"),
        ("1 turn", declared("deg"), 360, None),
        ("6 m^3/s", declared("L/min", 6e-4, m=3, s=-1), 1e4, "definition"),
        ("6 L/min", declared("L/min", 6e-4, m=3, s=-1), 6, None),
    ],
)
def test_units_as_exporters_define_them(value, unit, number, follows):
    with noting_doubts(warnings := []):
        assert magnitude(value, unit) == pytest.approx(number)
    assert [f"follow the {follows}." in warning for warning in warnings] == [True] * bool(follows)


@pytest.mark.parametrize("name", ["Hz", "kHz", "1/min"])
def test_a_frequency_never_passes_for_as_many_radians(name):
    frequency = parse_unit(name)
    for source in (frequency, frequency._replace(is_foreign=True)):
        with pytest.raises(InputError, match="differ by an angle"):
            conversion(source, BARE_SPEED)
    assert conversion(STANDARD_HERTZ, BARE_SPEED) == (pytest.approx(math.tau), 0)


def test_a_run_warns_of_a_definition_that_lacks_its_offset(tmp_path):
    part = foreign.part(foreign.habits(tmp_path, 2, unit=("degC", 'K="1"')), p="300 K")
    result = cobond.run(foreign.scenario({"a": part}), step=0.5)
    assert result["a.z"][-1] == pytest.approx(26.85)
    assert any("degC is defined with the factor 1, but" in each for each in result.warnings)
