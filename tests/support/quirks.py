"""Packs foreign_quirks.c."""

from support.foreign import Row, _pack, part, scenario

_OUTPUTS = "x seen calls elapsed stop ticks"
_PARAMETERS = "counts period shortest grid orders blur fragile root ends"
VARIES = 'canHandleVariableCommunicationStepSize="true"'
ROLLS_BACK = f'{VARIES} canGetAndSetFMUState="true" canGetAndSetFMUstate="true"'


def fmu(folder, fmi=3, can=VARIES, limits="", time_unit=None, outputs="x", flags=()):
    """Of x, seen, calls, elapsed, stop and ticks, those that are no `outputs` are local."""
    rows = [Row("u", 0, "input", start=0, more=limits)]
    rows += [
        Row(name, n, "output" if name in outputs.split() else "local", discrete=name == "ticks")
        for n, name in enumerate(_OUTPUTS.split(), 1)
    ]
    rows += [
        Row(name, n, "parameter", start=3 * (name == "orders"))
        for n, name in enumerate(_PARAMETERS.split(), 8)
    ]
    rows += [Row("time", 7, "independent", more=f'unit="{time_unit}"')] if time_unit else []
    interface = f'<CoSimulation modelIdentifier="quirks" {can}/>'
    structure = '<Output valueReference="1" dependencies=""/>'
    if fmi == 2:
        structure = '<Outputs><Unknown index="2" dependencies=""/></Outputs>'
    return _pack(folder, fmi, "quirks", rows, interface, structure=structure, flags=flags)


def driven(folder, formula="1", stop_time=1.0, record=("m.x",), **parameters):
    system = scenario(
        {"m": part(folder, **parameters)}, stop_time=stop_time, inputs={"m.u": {"formula": formula}}
    )
    system["experiment"]["record"] = list(record)
    return system
