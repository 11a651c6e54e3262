"""Units as the headings of tables spell them, in any letter case and without signs."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterator

from cobond.scenario.tables.header import TIME_UNITS, unbracketed

# Pint knows rod, link and pin as units too, so a word in a name counts only if it is listed here.
_PLAIN = (
    "V mV uV kV A mA uA kA W kW J kJ Wh kWh Ah mAh Ohm kOhm Hz kHz N kN lbf Nm Ncm kNm hp "
    "Pa hPa kPa MPa bar mbar psi atm torr mmHg m mm cm um km ft inch kg g mg lb l ml "
    "K degC degF rad mrad deg rpm mph"
)
_OTHERS = {
    "degC": "c °c oc celsius centigrade degreec degreesc degreescelsius degcelsius gradc",
    "degF": "f °f fahrenheit degreef degreesf degreesfahrenheit",
    "K": "kelvin degk °k",
    "deg": "° degree degrees degs",
    "rad": "radian radians",
    "rpm": "rpms u/min r/min rev/min tr/min 1/min",
    "rev/s": "rps",
    "deg/s": "dps degs",
    "km/h": "kmh kph kmph",
    "m/s": "mps",
    "knot": "knots kts",
    "standard_gravity": "g",
    "%": "% pct percent perc",
    "V": "volt volts vdc vac",
    "mV": "millivolt millivolts",
    "A": "amp amps ampere amperes",
    "mA": "milliamp milliamps",
    "W": "watt watts",
    "N": "newton newtons",
    "mW": "mw",
    "MW": "mw",
    "mNm": "mnm",
    "nm": "nm",
    "m": "meter meters metre metres",
    "ft": "feet",
    "inch": "inches",
    "mile": "mile miles",
    "g": "gram grams",
    "lb": "lbs",
    "l": "liter liters litre litres",
    "l/min": "lpm",
    "l/h": "lph",
    "l/s": "lps",
    "m^3": "m3",
    "m^3/h": "m3h cmh",
    "kg/h": "kgh",
    "gallon/min": "gpm",
    "ft^3/min": "cfm",
}


def _vocabulary() -> dict[str, list[str]]:
    words = {unit.lower(): [unit] for unit in _PLAIN.split()}
    words |= {word: [unit] for word, unit in TIME_UNITS.items() if word != "d"}
    for unit, spellings in _OTHERS.items():
        for word in spellings.split():
            words.setdefault(word, []).append(unit)
    return words


_WORDS = _vocabulary()


def meanings(written: str) -> list[str]:
    """The units that `written` may stand for, as Pint reads them."""
    word = unicodedata.normalize("NFKC", written.replace("º", "°")).lower().replace("μ", "u")
    word = re.sub(r"[\s_.]", "", re.sub(r"[\s_]per[\s_]", "/", word))
    above, _, below = word.partition("/")
    quotients = (f"{a}/({b})" for a in _WORDS.get(above, ()) for b in _WORDS.get(below, ()))
    return _WORDS.get(word) or list(quotients)


def is_unit(cell: str) -> bool:
    return len(cell) < 40 and bool(meanings(unbracketed(cell.strip())))


def words_like_units(name: str) -> Iterator[str]:
    """The parts of a name that spell a unit, the likeliest first: `km/h` in `speed_km_h`."""
    words = [word for word in re.split(r"[\W_]+", name) if word and word.lower() != "per"]
    for place, word in reversed(list(enumerate(words))):
        # The ends of TempC, speedRpm and VoltagemV.
        ends = [word[m.start() :] for m in re.finditer(r"(?<=.)(?=[a-z]?[A-Z])", word)]
        ends = [] if word.isupper() else ends
        ends += re.findall(r"(?i)temp(?:erature?)?([cf])$", word)
        pairs = [f"{words[place - 1]}/{word}"] if place else []
        # A letter by itself is a symbol, as F is for a force.
        whole = [word] if place or len(word) > 1 else []
        is_unit_itself = bool(whole and meanings(word))
        yield from filter(meanings, (*pairs, *whole, *(() if is_unit_itself else ends)))
