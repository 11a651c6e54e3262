"""A short run of an FMU, packed with it, so that its receiver can check their importer."""

from __future__ import annotations

import csv
import io
import math
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import fmpy
from fmpy.fmi1 import FMICallException

from cobond_fmus.errors import BuildError
from cobond_fmus.export.archive import write_archive
from cobond_fmus.language.model import Model

_FOLDER = "extra/org.fmi-standard.fmi-ls-ref"
_STOP_TIME = 1.0
_INTERVAL = 1 / 128  # Exact in binary, so that every importer has the same times.
_MANIFEST = f"""\
<?xml version="1.0" encoding="UTF-8"?>
<fmiReferences xmlns:fmi-ls="http://fmi-standard.org/fmi-ls-manifest"
    fmi-ls:fmi-ls-name="org.fmi-standard.fmi-ls-ref" fmi-ls:fmi-ls-version="1.0.0-alpha.1">
  <Related type="text/csv" source="input.csv" role="input" description="Constant inputs"/>
  <Related type="text/csv" source="result.csv" role="result"
      description="Co-simulation with those inputs, in steps of {_INTERVAL} s"/>
</fmiReferences>
"""


def reference_files(model: Model, members: Mapping[str, bytes]) -> dict[str, bytes]:
    """Run the FMU made of `members`, which must hold a binary for this machine."""
    resting = {u.name: u.start or 0.0 for u in model.inputs}
    # At their start values, most inputs would leave the model at rest.
    driving = {
        u.name: min(resting[u.name] + 1 / n, math.inf if u.maximum is None else u.maximum)
        for n, u in enumerate(model.inputs, 1)
    }
    outputs = [v.name for v in (*model.states, *model.discretes, *model.outputs)]
    with tempfile.TemporaryDirectory(prefix="cobond-") as scratch:
        fmu = write_archive(Path(scratch, "reference.fmu"), members)
        folder = fmpy.extract(fmu, Path(scratch, "unpacked"))
        for inputs in (driving, resting):
            if rows := _run(folder, inputs, outputs):
                input_rows = [[time, *inputs.values()] for time in (0.0, _STOP_TIME)]
                return {
                    f"{_FOLDER}/fmi-ls-manifest.xml": _MANIFEST.encode(),
                    f"{_FOLDER}/input.csv": _csv(["time", *inputs], input_rows),
                    f"{_FOLDER}/result.csv": _csv(["time", *outputs], rows),
                }
    raise BuildError(
        f"{model.name} fails in the first step of its reference run. "
        "Give its inputs and states start values at which it is defined."
    )


def _run(folder: str, inputs: Mapping[str, float], outputs: list[str]) -> list[Sequence[float]]:
    """A model that cannot run to the end, such as a ball that comes to rest, gives fewer rows."""
    recorders: set[Any] = set()

    def keep(time: float, recorder: Any) -> bool:
        recorders.add(recorder)
        return True

    with suppress(FMICallException):
        fmpy.simulate_fmu(
            folder,
            validate=False,
            stop_time=_STOP_TIME,
            output_interval=_INTERVAL,
            start_values=dict(inputs),
            output=outputs,
            step_finished=keep,
            logger=lambda *message: None,
        )
    return list(recorders.pop().result()[["time", *outputs]].tolist()) if recorders else []


def _csv(names: Sequence[str], rows: Iterable[Sequence[float]]) -> bytes:
    # A spreadsheet would run a name that starts like a formula.
    heads = [f"'{name}" if name.startswith(tuple("=+-@\t\r")) else name for name in names]
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([heads, *rows])
    return text.getvalue().encode(errors="replace")
