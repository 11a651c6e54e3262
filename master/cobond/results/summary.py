"""The content of `summary.json`."""

from __future__ import annotations

import dataclasses
from typing import Any

from cobond.coupling.outcome import Outcome
from cobond.scenario.definition import Scenario
from cobond.scenario.values import spelled
from cobond.system import Member, System
from cobond.version import __version__
from cobond_fmus.recipe import Assembly


def _written(value: Any) -> Any:
    """JSON has neither bytes nor infinities."""
    if isinstance(value, tuple):
        return tuple(map(_written, value))
    return value.hex() if isinstance(value, bytes) else spelled(value)


def _fmu(member: Member) -> dict[str, Any]:
    fmu = member.fmu
    return {
        "model": fmu.name,
        "file": None if member.recipe else str(fmu.origin),
        "components": [name for name, _ in member.recipe.parts]
        if isinstance(member.recipe, Assembly)
        else [member.name],
        "sha256": fmu.sha256,
        "fmi": fmu.fmi,
        "backend": "python" if fmu.is_python else "native",
        "interface": member.interface,
        "step": member.step,
        "values": {name: _written(value) for name, value in member.values.items()},
    }


def before_run(scenario: Scenario, system: System) -> dict[str, Any]:
    return {
        "format": 1,
        "status": "running",
        "cobond": __version__,
        "name": system.name,
        "description": scenario.data.get("description", ""),
        "scenario": str(scenario.path) if scenario.path else None,
        "changes": scenario.changes,
        "settings": dataclasses.asdict(system.settings),
        "from_state": system.resumption
        and {
            "file": system.resumption.file,
            "sha256": system.resumption.sha256,
            "time": system.first_time,
            "error_estimate": system.resumption.state.error_estimate,
        },
        "warnings": list(system.warnings),
        "notes": list(system.notes),
        "units": {"time": "s", **{column.name: column.unit for column in system.columns}},
        "fmus": {member.name: _fmu(member) for member in system.members},
    }


def after_run(system: System, outcome: Outcome, rows: int) -> dict[str, Any]:
    from cobond.results.energy import ledger

    return {
        "status": outcome.status,
        "message": outcome.message,
        "time": outcome.time,
        "rows": rows,
        "error_estimate": None,
        "error_estimates": {},
        "tolerance_met": None,
        "tolerance_holds_until": None,
        "error_not_covered": outcome.uncovered,
        "no_estimate_reason": "",
        "passes": 1,
        "step_attempts": outcome.steps + outcome.rejected_steps,
        "steps": outcome.steps,
        "rejected_steps": outcome.rejected_steps,
        "do_steps": outcome.do_steps,
        "seconds": outcome.seconds,
        "real_time": system.real_time
        and {
            "factor": system.real_time,
            "overruns": outcome.overruns,
            "worst_overrun": outcome.worst_overrun,
        },
        "engine": outcome.engine,
        "scheme": outcome.scheme,
        "scheme_reason": outcome.scheme_reason,
        "threads": outcome.threads,
        "events": outcome.events,
        "event_times": outcome.event_times,
        "warnings": list(dict.fromkeys([*system.warnings, *outcome.warnings, *outcome.doubts])),
        "member_seconds": outcome.member_seconds,
        "extremes": outcome.extremes,
        "energy": ledger(system, outcome),
    }
