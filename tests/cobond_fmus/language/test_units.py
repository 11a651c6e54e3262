import math

import pytest

from cobond_fmus import ModelError
from cobond_fmus.language.units import BASE_UNITS, parse_unit, registry

TORQUE = {"kg": 1, "m": 2, "s": -2}
RESISTANCE = {"kg": 1, "m": 2, "s": -3, "A": -2}


@pytest.mark.parametrize(
    ("text", "powers", "factor", "offset"),
    [
        ("1", {}, 1, 0),
        ("%", {}, 0.01, 0),
        ("Ohm", RESISTANCE, 1, 0),
        ("mOhm", RESISTANCE, 1e-3, 0),
        ("kΩ", RESISTANCE, 1e3, 0),
        ("Nm", TORQUE, 1, 0),
        ("mNm", TORQUE, 1e-3, 0),
        ("N.m", TORQUE, 1, 0),
        ("N·m", TORQUE, 1, 0),
        ("nm", {"m": 1}, 1e-9, 0),
        ("Ns/m", {"kg": 1, "s": -1}, 1, 0),
        ("kg.m2", {"kg": 1, "m": 2}, 1, 0),
        ("m.s-2", {"m": 1, "s": -2}, 1, 0),
        ("m³/s", {"m": 3, "s": -1}, 1, 0),
        ("W/(m2.K4)", {"kg": 1, "s": -3, "K": -4}, 1, 0),
        ("1/K", {"K": -1}, 1, 0),
        ("Hz", {"s": -1}, 1, 0),
        ("rpm", {"s": -1, "rad": 1}, math.pi / 30, 0),
        ("rev/min", {"s": -1, "rad": 1}, math.pi / 30, 0),
        ("deg", {"rad": 1}, math.pi / 180, 0),
        ("degC", {"K": 1}, 1, 273.15),
        ("°C", {"K": 1}, 1, 273.15),
        ("degF", {"K": 1}, 5 / 9, 459.67 * 5 / 9),
        ("delta_degC", {"K": 1}, 1, 0),
        ("W/degC", {"kg": 1, "m": 2, "s": -3, "K": -1}, 1, 0),
        ("L/min", {"m": 3, "s": -1}, 1e-3 / 60, 0),
        ("bar", {"kg": 1, "m": -1, "s": -2}, 1e5, 0),
    ],
)
def test_units_are_read_as_an_engineer_means_them(text, powers, factor, offset):
    unit = parse_unit(text)
    assert unit.exponents == tuple(powers.get(name, 0) for name in BASE_UNITS)
    assert (unit.factor, unit.offset) == pytest.approx((factor, offset), rel=1e-14)


@pytest.mark.parametrize("text", ["kg", "V", "H", "F", "Pa", "N*m*s/rad", "m^3/(s*Pa)", "J/(kg*K)"])
def test_coherent_units_have_a_factor_of_exactly_one(text):
    assert parse_unit(text).factor == 1


@pytest.mark.parametrize(
    "text",
    ["furlongz", "m/", "(m", "2 m", "m + s", "m^0.5", "dB", "bit", "m**9**9**9", "m*" * 99 + "m"],
)
def test_what_is_no_unit_is_refused(text):
    with pytest.raises(ModelError, match="unit"):
        parse_unit(text)


@pytest.mark.parametrize("text", ["dB", "dBm", "Np", "octave", "decade"])
def test_a_logarithmic_unit_is_refused_as_no_multiple_of_si(text):
    with pytest.raises(ModelError, match="no multiple of SI"):
        parse_unit(text)


def test_a_fault_inside_pint_is_not_blamed_on_the_unit(monkeypatch):
    def broken(*_):
        raise AttributeError("changed in this version")

    monkeypatch.setattr(type(registry()), "parse_units", broken)
    with pytest.raises(AttributeError, match="changed in this version"):
        parse_unit("mile/fortnight")
