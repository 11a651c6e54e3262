"""`cobond inspect`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from json import dumps
from typing import TYPE_CHECKING, Annotated

import typer

import cobond
from cobond.cli import options, printing

if TYPE_CHECKING:
    from cobond.analysis.inspection.fmu import FmuFacts, VariableFacts
    from cobond.analysis.inspection.system import Inspection

_CAUSALITIES = ("input", "output", "structuralParameter", "parameter")


def _short(text: str, width: int) -> str:
    text = " ".join(text.split())
    return text if len(text) <= width else f"{text[: width - 1]}…"


class _Printer:
    def __init__(self, shows_all: bool) -> None:
        self._most = None if shows_all else printing.MOST_LINES

    def _rest(self, count: int) -> None:
        if self._most is not None and count > self._most:
            printing.say(f"  and {count - self._most:,} more, which --all shows")

    def lines(self, title: str, lines: Sequence[str], otherwise: str = "") -> None:
        if lines or otherwise:
            printing.say(f"\n{title}" + ("" if lines else f": {otherwise}"))
        for line in lines[: self._most]:
            printing.say(f"  {line}")
        self._rest(len(lines))

    def table(self, head: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
        if rows:
            printing.say()
            printing.table(head, rows[: self._most], "<" * len(head))
            self._rest(len(rows))


def _feed_through(variable: VariableFacts) -> str:
    inputs = variable.feeds_from
    return "any input" if inputs is None else _short(", ".join(inputs), 30)


def _fmu(printer: _Printer, fmu: FmuFacts) -> None:
    platforms = [*fmu.platforms, *(["sources"] if fmu.has_sources else [])]
    lines = [
        f"FMI {fmu.fmi}" + (f", from {fmu.tool}" if fmu.tool else ""),
        *([_short(fmu.description, 200)] if fmu.description else []),
        f"platforms: {', '.join(platforms) or 'none'}",
        *(f"{name}: {', '.join(can) or 'no options'}" for name, can in fmu.capabilities.items()),
        *(f"port {name} is {text}" for name, text in fmu.ports.items()),
        *(f"warning: {finding}" for finding in fmu.findings),
    ]
    printer.lines(f"{fmu.file}: {fmu.name}", lines)
    rows = [
        [
            *(c.name, c.causality, c.kind, f"{c.interval:.9g} s" if c.interval else ""),
            *(f"{c.shift:.9g} s" if c.shift else "", str(c.priority)),
            _short(", ".join(c.variables), 50),
        ]
        for c in fmu.clocks
    ]
    printer.table(
        ["clock", "causality", "kind", "interval", "shift", "priority", "variables"], rows
    )


def _variables(printer: _Printer, fmu: FmuFacts, causalities: Sequence[str]) -> None:
    for causality in causalities:
        is_output = causality == "output"
        rows = [
            [
                *(v.name, v.type, v.variability),
                *(_feed_through(v) if is_output else _short(v.start, 24), v.unit),
                _short(v.description, 50),
            ]
            for v in fmu.variables
            if v.causality == causality and v.type != "Clock"
        ]
        value = "feed-through from" if is_output else "start"
        printer.table([causality, "type", "variability", value, "unit", "description"], rows)


def _experiment(times: Mapping[str, float | None]) -> str:
    pace = f"steps of {times['step']:g} s" if times["step"] else f"tolerance {times['tolerance']:g}"
    return (
        f"from {times['start_time']:g} s to {times['stop_time']:g} s, {pace}, "
        f"a row every {times['output_interval']:g} s"
    )


def _system(printer: _Printer, found: Inspection) -> None:
    rows = [
        [
            *(c.name, c.model, c.interface, f"{c.step:g} s" if c.step else ""),
            *("yes" if c.rollback else "no", ", ".join(c.inputs), c.feed_through),
        ]
        for c in found.components
    ]
    head = ["component", "model", "interface", "own step", "rollback", "inputs", "feed-through"]
    printer.table(head, rows)
    printer.lines("In one FMU", [f"{k}: {', '.join(parts)}" for k, parts in found.cuts.items()])
    printer.lines("Bonds", [", ".join(ports) for ports in found.bonds])
    printer.lines("Stiff bonds", found.stiff_bonds)
    printer.lines("Notes", found.notes)
    printer.lines("Inputs", [f"{name} = {source}" for name, source in found.connections.items()])
    printer.lines(
        "Open inputs", [f"{k} = {value}" for k, value in found.open_inputs.items()], "none"
    )
    if not found.scheme:
        return
    printer.lines("Algebraic loops", [", ".join(loop) for loop in found.loops], "none")
    printer.lines("Remaining lags", found.lags, "none")
    order = ", then ".join(" and ".join(stage) for stage in found.stages)
    lines = [
        *([_experiment(found.experiment)] if found.experiment else []),
        f"scheme {found.scheme}: {found.scheme_reason}",
        *([f"order: {_short(order, 400)}"] if len(found.stages) > 1 else []),
    ]
    printer.lines("How it would run", lines)


@options.with_run_flags(
    "backend", "stop_time", "output_interval", "tolerance", "step", "scheme", "degree"
)
def inspect(
    *,
    scenario: options.Scenario,
    all_: Annotated[bool, typer.Option("--all", help="Every FMU, variable and line.")] = False,
    json: options.Json = False,
    run_options: options.RunOptions,
) -> None:
    """Show what FMUs can do and how a system is wired, running none of their code.

    The exit status is 1 if something would stop a run on this machine.

    \b
    Examples:
      cobond inspect supplier.fmu
      cobond inspect motor_cart --json
    """
    found = cobond.inspect(scenario, **run_options)
    if json:
        printing.say(dumps(found.as_dict(), indent=2))
    else:
        printer = _Printer(all_)
        printing.say(found.name)
        for fmu in found.fmus:
            if all_ or not fmu.is_built:
                _fmu(printer, fmu)
            if all_ or (len(found.fmus) == 1 and not fmu.is_built):
                _variables(printer, fmu, (*_CAUSALITIES, *["calculatedParameter", "local"] * all_))
        if found.components or found.connections:
            _system(printer, found)
        printer.lines("Warnings", found.warnings)
        printer.lines("It cannot run here", found.problems)
    if found.problems:
        raise typer.Exit(1)
