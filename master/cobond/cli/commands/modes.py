"""`cobond modes`."""

import cmath
import math
from collections.abc import Mapping
from typing import Annotated, Literal

import typer

import cobond
from cobond.cli import options, printing

_MOST_SHAPE_ENTRIES = 8


def _entry(value: complex) -> str:
    if abs(value.imag) <= 1e-9 * abs(value):
        return f"{value.real:.7g}"
    return f"{abs(value):.7g} at {math.degrees(cmath.phase(value)):.1f}°"


def _shape(shape: Mapping[str, complex]) -> str:
    largest = sorted(shape.items(), key=lambda item: -abs(item[1]))[:_MOST_SHAPE_ENTRIES]
    return ", ".join(f"{name} {_entry(value)}" for name, value in largest if abs(value) > 1e-7)


def modes(
    scenario: options.Scenario,
    at: Annotated[Literal["start", "steady"], typer.Option(help="The operating point.")] = "start",
    json: options.Json = False,
    set_: options.Set = None,
) -> None:
    """Linearise: frequencies, damping and mode shapes.

    \b
    Examples:
      cobond modes motor_cart
      cobond modes drive.toml --at steady --json
    """
    found = cobond.linearise(scenario, at=at, set=options.assignments(set_))
    if json:
        import orjson

        style = orjson.OPT_INDENT_2 | orjson.OPT_SERIALIZE_NUMPY
        printing.say(orjson.dumps(found.as_dict(), option=style).decode())
        return
    where = "its start" if at == "start" else "its steady state"
    printing.say(f"{len(found.states)} states, linearised at {where}\n")
    rows = []
    for number, mode in enumerate(found.modes, 1):
        real, imaginary = mode.eigenvalue.real, abs(mode.eigenvalue.imag)
        rows.append(
            [
                str(number),
                f"{real:.7g}" + (f" ± {imaginary:.9g}j" if imaginary else ""),
                f"{mode.angular_frequency:.9g}" if imaginary else "",
                f"{mode.frequency:.6g}" if imaginary else "",
                f"{mode.damping:.4g}" if imaginary else "",
                f"{mode.time_constant:.5g}" if math.isfinite(mode.time_constant) else "",
                "grows" if real > 1e-9 * abs(mode.eigenvalue) else "",
            ]
        )
    head = ["mode", "eigenvalue [1/s]", "ω [rad/s]", "f [Hz]", "damping", "time constant [s]", ""]
    printing.table(head, rows, ">>>>>><")
    printing.say("\nShapes, by their largest entries")
    for number, mode in enumerate(found.modes, 1):
        printing.say(f"  {number:4}  {_shape(mode.shape)}")
    if at == "steady":
        printing.say("\nSteady state")
        printing.table(["state", "value"], [[k, f"{v:.9g}"] for k, v in found.point.items()], "<>")
    printing.warn(found.warnings)
