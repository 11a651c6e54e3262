"""`cobond modes`."""

import cmath
import math
from typing import TYPE_CHECKING, Annotated

import typer

import cobond
from cobond.cli import options, printing

if TYPE_CHECKING:
    from cobond.analysis.linear.response import Margins

_MOST_SHAPE_ENTRIES = 8


def _entry(value: complex) -> str:
    if abs(value.imag) <= 1e-9 * abs(value):
        return f"{value.real:.7g}"
    return f"{abs(value):.7g} at {math.degrees(cmath.phase(value)):.1f}°"


def _margins(margins: "Margins") -> None:
    phase, gain = "infinite", "infinite"
    if math.isfinite(margins.phase_margin):
        phase = f"{margins.phase_margin:.1f}° at {margins.crossover:.4g} rad/s"
    if math.isfinite(factor := margins.gain_margin):
        gain = f"{factor:.4g} ({20 * math.log10(factor):.1f} dB)"
        gain += f" at {margins.phase_crossover:.4g} rad/s"
    printing.say(f"\nPhase margin {phase}\nGain margin {gain}")
    printing.say(f"The closed loop is {'stable' if margins.is_stable else 'UNSTABLE'}.")


@options.with_run_flags("stop_time")
def modes(
    *,
    scenario: options.Scenario,
    at: Annotated[
        str, typer.Option(metavar="[start|steady|TIME]", help="The operating point.")
    ] = "start",
    open_loop_at: Annotated[
        str | None, typer.Option(metavar="SIGNAL", help="Open the loop here, and give its margins.")
    ] = None,
    report: Annotated[
        bool, typer.Option("--report", help="Write modes.html, with the poles and the Bode plot.")
    ] = False,
    out: options.Out = None,
    json: options.Json = False,
    run_options: options.RunOptions,
) -> None:
    """Linearise: frequencies, damping, mode shapes, and a loop's margins.

    \b
    Examples:
      cobond modes motor_cart
      cobond modes drive.toml --at steady --open-loop-at pi.y --report
    """
    point = options.parse_value(at)
    found = cobond.linearise(scenario, at=point, open_loop_at=open_loop_at, **run_options)
    page = found.report(options.folder(out, found.name) / "modes.html") if report or out else None
    if json:
        import orjson

        style = orjson.OPT_INDENT_2 | orjson.OPT_SERIALIZE_NUMPY
        printing.say(orjson.dumps(found.as_dict(), option=style).decode())
        return
    where = {"start": "its start", "steady": "its steady state"}.get(at, f"t = {found.time:g} s")
    where += f", with the loop opened at {open_loop_at}" if open_loop_at else ""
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
                "grows" if mode.grows else "",
            ]
        )
    head = ["mode", "eigenvalue [1/s]", "ω [rad/s]", "f [Hz]", "damping", "time constant [s]", ""]
    printing.table(head, rows, ">>>>>><")
    printing.say("\nShapes, by their largest entries")
    for number, mode in enumerate(found.modes, 1):
        entries = (f"{k} {_entry(mode.shape[k])}" for k in mode.largest(_MOST_SHAPE_ENTRIES))
        printing.say(f"  {number:4}  {', '.join(entries)}")
    if at != "start":
        printing.say("\nSteady state" if at == "steady" else "\nOperating point")
        printing.table(["state", "value"], [[k, f"{v:.9g}"] for k, v in found.point.items()], "<>")
    if found.methods:
        printing.say()
    for name, method in found.methods.items():
        printing.say(f"{name} is linearised by {method}.")
    if open_loop_at:
        _margins(found.margins())
    printing.warn(found.warnings)
    if page:
        printing.say(f"\nOpen {page}")
