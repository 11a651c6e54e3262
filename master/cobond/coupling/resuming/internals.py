"""The master's own memory, with which a run at a fixed step goes on exactly as if unbroken."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cobond.coupling.resuming.encoding import decoded, encoded
from cobond.coupling.setup.startup import Context
from cobond.coupling.state import Restorable
from cobond.engine import plan as ops
from cobond.engine.memory import Buffer, Register, Report
from cobond.engine.quasi_newton import cells_for
from cobond.system.sources import Formula, Table
from cobond_fmus.export.store import digest

R = Register

_OF_THIS_RUN = [
    *(R.STOP_TIME, R.EPSILON, R.INTERVAL, R.ROW, R.ROWS_UNTIL, R.PENDING, R.FORK, R.CALL),
    *(R.SOURCE_FROM, R.SOURCE_TO, R.REJECTED, R.EVENTS, R.LOGGED, R.LOG_STRIDE),
]


def _so_far(source: Formula | Table, time: float) -> object:
    if isinstance(source, Formula):
        return source.code
    past = source.times <= time
    return source.times[past].tobytes(), source.values[past].tobytes(), source(time)


def course(context: Context) -> str:
    """Equal for two runs whose inputs agree up to now, and whose FMUs get the same calls."""
    system, planner, settings = context.wiring.system, context.planner, context.planner.settings
    time = context.memory.registers[R.TIME]
    members = [
        (role.name, role.event_mode, role.period, role.is_compiled, role.feed_through.name)
        for role in context.wiring.roles
    ]
    solvers = [instance.solver_size for instance in context.instances]
    drives = [(drive.target, _so_far(drive.source, time)) for drive in system.drives]
    steps = settings.start_time, settings.step, planner.degree, planner.stages, planner.iterates
    return digest(repr((members, solvers, drives, system.links, system.maps, steps)))


def _lasting_cells(context: Context) -> list[NDArray[np.float64]]:
    """Those before the workspace, and in it what each quasi-Newton method has learnt."""
    memory = context.memory
    iterations = (op for op in context.plan.operations if isinstance(op, ops.Converge | ops.Solve))
    sizes = {op.workspace: cells_for(len(op.guessed)) for op in iterations if op.workspace}
    learnt = [memory.workspace[first : first + size] for first, size in sizes.items()]
    return [memory.cells[: len(memory.cells) - len(memory.workspace)], *learnt]


def layout(context: Context, parts: Sequence[Restorable]) -> str:
    """Equal for two runs that keep each number in the same place, and use it alike."""
    planner, sizes = context.planner, list(map(len, _lasting_cells(context)))
    fields = [(type(part).__name__, getattr(part, "state_fields", ())) for part in parts]
    uses = planner.keeps_history, planner.settings.degree, list(planner.deliveries.values())
    return digest(repr((context.wiring.labels, sizes, fields, uses)))


def save(context: Context, parts: Sequence[Restorable]) -> Any:
    return encoded([_lasting_cells(context), *(part.save_state() for part in parts)])


def restore(context: Context, parts: Sequence[Restorable], saved: Any) -> None:
    """The rows, the logs and the meters stay those of this run."""
    memory, (blocks, *states) = context.memory, decoded(saved)
    blocks[0][_OF_THIS_RUN] = memory.cells[_OF_THIS_RUN]
    for cells, block in zip(_lasting_cells(context), blocks, strict=True):
        cells[:] = block
    memory.reports[:, Report.DO_STEPS] = 0.0
    for op in context.planner.meters.values():
        memory.buffers[Buffer.INTEGRAL, op.meters] = 0.0
    for part, state in zip(parts, states, strict=True):
        part.restore_state(state)
