import math

import pytest

from cobond import InputError
from cobond.importer.description import Unit
from cobond.scenario.units import conversion, magnitude, parse_unit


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
