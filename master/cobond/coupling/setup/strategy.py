"""Choosing the scheme from what the members can do, and saying what lags remain."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from cobond.coupling.parts import Graph, Parts, Scheme
from cobond.coupling.schemes import GaussSeidel, Implicit, Jacobi
from cobond.coupling.setup.capabilities import Delivery
from cobond.coupling.setup.feedthrough import find_loops
from cobond.coupling.setup.planner import deliveries, highest_degree
from cobond.coupling.setup.wiring import WiredInput, WiredOutput, Wiring
from cobond.errors import InputError
from cobond.system import Settings
from cobond_fmus.graphs import cycles_in_order


@dataclass(frozen=True)
class Strategy:
    scheme: Scheme
    reason: str
    stages: tuple[tuple[int, ...], ...]
    lags: tuple[str, ...]
    explicit: Scheme | None = None
    implicit: Scheme | None = None
    """With `auto`, the schemes that the run may change between. `scheme` is one of them."""

    @property
    def may_iterate(self) -> bool:
        return self.scheme.iterates or self.implicit is not None


def _stepping_outputs(wiring: Wiring) -> Iterator[WiredOutput]:
    return (r for r in wiring.all_outputs() if wiring.roles[r.member].period is None)


def loops(wiring: Wiring) -> list[list[WiredOutput]]:
    """Algebraic loops, counting an output that does not name its dependencies as having all."""
    return find_loops({output: wiring.needs(output) for output in _stepping_outputs(wiring)})


def unsettled(wiring: Wiring) -> Iterator[WiredOutput]:
    """What depends directly on an input, or may, and follows it only in the next step."""
    return (r for r in _stepping_outputs(wiring) if wiring.needs(r) and not wiring.can_settle(r))


def _late_outputs(wiring: Wiring) -> Iterator[tuple[WiredOutput, WiredInput]]:
    outputs = (r for r in unsettled(wiring) if r.variable.causality == "output")
    return ((output, input) for output in outputs for input in wiring.needs(output))


def _graph(wiring: Wiring) -> Graph:
    roles = wiring.roles

    def names(inputs: Sequence[WiredInput], member: int) -> tuple[str, ...]:
        origins = {origin.member for input in inputs for origin in input.origins} - {member}
        return tuple(roles[m].name for m in sorted(origins) if roles[m].steps_with_others)

    lagging: dict[int, list[WiredInput]] = {
        m: [] for m, role in enumerate(roles) if role.steps_with_others
    }
    for output, input in _late_outputs(wiring):
        lagging[output.member].append(input)
    return Graph(
        {roles[m].name: names(list(wiring.inputs[m].values()), m) for m in lagging},
        {roles[m].name: names(inputs, m) for m, inputs in lagging.items()},
    )


def unsolved_loops(wiring: Wiring) -> list[list[WiredOutput]]:
    """The loops that cannot be solved at a communication point, but only by repeating steps."""
    return [loop for loop in loops(wiring) if not all(map(wiring.can_settle, loop))]


def is_declared(loop: Sequence[WiredOutput]) -> bool:
    """Whether the loop certainly exists, and not merely for want of declared dependencies."""
    return all(output.variable.feeds_from is not None for output in loop)


def blocker(wiring: Wiring, loop: Sequence[WiredOutput], no_rollback: Sequence[str]) -> str | None:
    """A member that keeps the loop from being iterated."""
    names = (wiring.roles[output.member].name for output in loop)
    return next((name for name in names if name in no_rollback), None)


def through(wiring: Wiring, loop: Sequence[WiredOutput]) -> str:
    return ", ".join(wiring.labels[output.slots[0]] for output in loop[:4])


def _can_iterate(graph: Graph, no_rollback: Sequence[str]) -> bool:
    """Whether some members that can roll back feed each other."""
    able = {
        name: [feeder for feeder in feeders if feeder not in no_rollback]
        for name, feeders in graph.feeders.items()
        if name not in no_rollback
    }
    return any(len(cycle) > 1 for cycle in cycles_in_order(able))


def _automatic(wiring: Wiring, graph: Graph, no_rollback: Sequence[str]) -> tuple[str, str]:
    unsolved = unsolved_loops(wiring)
    for loop in unsolved:
        if blocker(wiring, loop, no_rollback) is None:
            reason = f"only repeating a step can solve the loop through {through(wiring, loop)}"
            return "implicit", reason
    for loop in unsolved:
        return "gauss-seidel", (
            f"there may be a loop through {through(wiring, loop)}, "
            f"but {blocker(wiring, loop, no_rollback)} cannot roll back"
        )
    if lagging := [name for name, feeders in graph.lags_behind.items() if feeders]:
        return "gauss-seidel", f"stepping {lagging[0]} after what feeds it avoids a lag"
    return "jacobi", "no output lags behind an input when all FMUs step at once"


def choose(
    wiring: Wiring, settings: Settings, no_rollback: Sequence[str], parts: Parts
) -> Strategy:
    """`no_rollback` names the members that cannot roll back."""
    graph = _graph(wiring)
    name, reason = str(settings.scheme), "it was asked for"
    is_automatic = name == "auto" and parts.scheme is None
    if is_automatic:
        name, reason = _automatic(wiring, graph, no_rollback)
    built_in: dict[str, Scheme] = {"jacobi": Jacobi(), "gauss-seidel": GaussSeidel()}
    scheme = parts.scheme or built_in.get(name) or Implicit(parts.acceleration)
    can_iterate = type(scheme) in (Jacobi, GaussSeidel, Implicit) and _can_iterate(
        graph, no_rollback
    )
    if scheme.iterates and no_rollback and not (can_iterate or is_automatic):
        raise InputError(
            f"master.scheme: the {scheme.name} scheme repeats steps, and {', '.join(no_rollback)} "
            'cannot be rolled back. Use scheme = "gauss-seidel" or "auto".'
        )
    stages = [list(stage) for stage in scheme.stages(graph) if stage]
    if sorted(name for stage in stages for name in stage) != sorted(graph.feeders):
        raise InputError(
            f"The {scheme.name} scheme's stages are {stages}. "
            f"They must name each of {', '.join(graph.feeders)} exactly once."
        )
    numbered = tuple(tuple(wiring.index[name] for name in stage) for stage in stages)
    lags = () if scheme.iterates or settings.is_plain else tuple(_lags(wiring, settings, numbered))
    if is_automatic and scheme.iterates and not any(map(is_declared, unsolved_loops(wiring))):
        return Strategy(scheme, reason, numbered, lags, GaussSeidel(), scheme)
    is_controlled = settings.tolerance and settings.control != "ecco"
    if is_automatic and not scheme.iterates and can_iterate and is_controlled:
        return Strategy(scheme, reason, numbered, lags, scheme, Implicit(parts.acceleration))
    return Strategy(scheme, reason, numbered, lags)


def _lags(wiring: Wiring, settings: Settings, stages: Sequence[Sequence[int]]) -> Iterator[str]:
    stage_of = {member: number for number, stage in enumerate(stages) for member in stage}
    delivery, told = deliveries(wiring, highest_degree(settings)), set()
    for output, input in _late_outputs(wiring):
        is_after = all(stage_of.get(o.member, -1) < stage_of[input.member] for o in input.origins)
        # A discrete input is always the value from the step's start, whatever the order.
        is_fresh = is_after and any(origin.variable.is_continuous for origin in input.origins)
        is_late = delivery[input] is Delivery.HELD and not is_fresh
        if is_late and output.member not in told:
            told.add(output.member)
            verb = "may follow" if output.variable.feeds_from is None else "follows"
            yield (
                f"{wiring.labels[output.slots[0]]} {verb} {wiring.labels[input.slots[0]]} "
                f"directly, and then lags it by a step: its FMU offers no way to settle that "
                "between steps. If its outputs do follow its inputs at once, set "
                f"components.{wiring.roles[output.member].name}.get_after_set = true."
            )
