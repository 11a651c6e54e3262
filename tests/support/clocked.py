"""Packs foreign_clocks.c as FMUs that each declare some of its clocks."""

from support.foreign import Row, _pack

TENTH = 'intervalVariability="constant" intervalDecimal="0.1"'
_TERMINALS = """<fmiTerminalsAndIcons fmiVersion="3.0"><Terminals>
<Terminal name="Can" matchingRule="org.fmi-ls-bus.transceiver">{}</Terminal>
</Terminals></fmiTerminalsAndIcons>"""
_ROLES = {"Tx_Clock": "alarm", "Tx_Data": "frame", "Rx_Clock": "trigger", "Rx_Data": "message"}
_PARAMETERS = {"a": 4, "b": 5, "d": 6, "delay": 8, "rate": 10, "offset": 14}


def block(folder, tick=TENTH, *extras, needs=None, rollback=True, varies=True, time_unit="s"):
    """`tick` has the attributes of the clock that takes samples, if there is one.

    The `extras` are among countdown, trigger and alarm. `needs` are the dependencies of y.
    """
    tick = tick or ""
    reference = 22 if "changing" in tick else 20 if "interval" in tick.partition(" ")[2] else 21
    sampling = " ".join([str(reference)] * bool(tick) + ["24"] * ("trigger" in extras))
    rows = [
        Row("time", 15, "independent", more=f'unit="{time_unit}"'),
        *(Row(name, n, "parameter", start=0) for name, n in _PARAMETERS.items()),
        Row("period", 7, "parameter", start=0.25, tunable=True),
        Row("level", 9, "input", start=0),
        *(
            Row(name, n, "output", discrete=True)
            for n, name in enumerate(("received", "order", "given"), 11)
        ),
    ]
    if tick:
        rows += [Row("tick", reference, "input", "Clock", more=f'{tick} priority="1"')]
    if sampling:
        clocked = {"more": f'clocks="{sampling}"', "discrete": True}
        rows += [Row("u", 0, "input", start=0, **clocked)]
        rows += [Row("y", 1, "output", **clocked), Row("at", 2, "output", **clocked)]
    if "countdown" in extras:
        kind = 'intervalVariability="countdown" priority="0"'
        rows += [Row("timer", 23, "input", "Clock", more=kind)]
        rows += [Row("echo", 3, "output", more='clocks="23"', discrete=True)]
    triggered, empty = 'intervalVariability="triggered"', '<Start value=""/>'
    if "trigger" in extras:
        rows += [Row("trigger", 24, "input", "Clock", more=f'{triggered} priority="2"')]
        rows += [Row("message", 26, "input", "Binary", more='clocks="24"', inside=empty)]
    if "alarm" in extras:
        rows += [Row("alarm", 25, "output", "Clock", more=triggered)]
        rows += [Row("frame", 27, "output", "Binary", more='clocks="25"')]
    declared = {1: needs, 2: "", 3: "", 11: "", 12: "", 13: ""}
    structure = "".join(
        f'<Output valueReference="{row.reference}"'
        + (f' dependencies="{own}"/>' if (own := declared.get(row.reference)) is not None else "/>")
        for row in rows
        if row.causality == "output"
    )
    common = f'modelIdentifier="clocks" canGetAndSetFMUState="{str(rollback).lower()}"'
    common += ' providesEvaluateDiscreteStates="true" canSerializeFMUState="true"'
    interfaces = (
        f'<ModelExchange {common}/><CoSimulation {common} hasEventMode="true" '
        f'canHandleVariableCommunicationStepSize="{str(varies).lower()}" '
        f'mightReturnEarlyFromDoStep="true"/><ScheduledExecution {common}/>'
    )
    _pack(folder, 3, "clocks", rows, interfaces, structure=structure)
    if {"trigger", "alarm"} <= set(extras):
        member = '<TerminalMemberVariable variableKind="signal" memberName="{}" variableName="{}"/>'
        (folder / "terminalsAndIcons").mkdir()
        (folder / "terminalsAndIcons" / "terminalsAndIcons.xml").write_text(
            _TERMINALS.format("".join(member.format(*each) for each in _ROLES.items()))
        )
    return folder
