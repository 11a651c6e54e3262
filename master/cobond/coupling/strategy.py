"""Choosing the scheme from what the members can do, and saying what lags remain."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from cobond.coupling.feedthrough import find_loops
from cobond.coupling.parts import Graph, Parts, Scheme
from cobond.coupling.planner import deliveries, highest_degree
from cobond.coupling.roles import Delivery
from cobond.coupling.schemes import GaussSeidel, Implicit, Jacobi
from cobond.coupling.wiring import Feed, Reading, Wiring
from cobond.errors import InputError
from cobond.scenario.system import Settings


@dataclass(frozen=True)
class Strategy:
    scheme: Scheme
    reason: str
    stages: tuple[tuple[int, ...], ...]
    lags: tuple[str, ...]


def _stepping_readings(wiring: Wiring) -> Iterator[Reading]:
    return (r for r in wiring.all_readings() if wiring.roles[r.member].period is None)


def loops(wiring: Wiring) -> list[list[Reading]]:
    """Algebraic loops, counting an output that does not name its dependencies as having all."""
    return find_loops({reading: wiring.needs(reading) for reading in _stepping_readings(wiring)})


def unsettled(wiring: Wiring) -> Iterator[Reading]:
    """What depends directly on an input, or may, and follows it only in the next step."""
    return (r for r in _stepping_readings(wiring) if wiring.needs(r) and not wiring.can_settle(r))


def _late_outputs(wiring: Wiring) -> Iterator[tuple[Reading, Feed]]:
    outputs = (r for r in unsettled(wiring) if r.variable.causality == "output")
    return ((reading, feed) for reading in outputs for feed in wiring.needs(reading))


def _graph(wiring: Wiring) -> Graph:
    roles = wiring.roles

    def names(feeds: Sequence[Feed], member: int) -> tuple[str, ...]:
        origins = {origin.member for feed in feeds for origin in feed.origins} - {member}
        return tuple(roles[m].name for m in sorted(origins) if roles[m].period is None)

    lagging: dict[int, list[Feed]] = {m: [] for m, role in enumerate(roles) if role.period is None}
    for reading, feed in _late_outputs(wiring):
        lagging[reading.member].append(feed)
    return Graph(
        {roles[m].name: names(list(wiring.feeds[m].values()), m) for m in lagging},
        {roles[m].name: names(feeds, m) for m, feeds in lagging.items()},
    )


def _automatic(wiring: Wiring, graph: Graph, stuck: Sequence[str]) -> tuple[str, str]:
    unsolved = [loop for loop in loops(wiring) if not all(map(wiring.can_settle, loop))]
    if unsolved:
        through = ", ".join(wiring.labels[reading.slots[0]] for reading in unsolved[0][:4])
        if not stuck:
            return "implicit", f"only repeating a step can solve the loop through {through}"
        return "gauss-seidel", (
            f"there may be a loop through {through}, but {stuck[0]} cannot roll back"
        )
    if lagging := [name for name, feeders in graph.lags_behind.items() if feeders]:
        return "gauss-seidel", f"stepping {lagging[0]} after what feeds it avoids a lag"
    return "jacobi", "every direct feed-through can be settled at the communication points"


def choose(wiring: Wiring, settings: Settings, stuck: Sequence[str], parts: Parts) -> Strategy:
    """`stuck` names the members that cannot roll back."""
    graph = _graph(wiring)
    name, reason = str(settings.scheme), "it was asked for"
    if name == "auto" and parts.scheme is None:
        name, reason = _automatic(wiring, graph, stuck)
    built_in: dict[str, Scheme] = {"jacobi": Jacobi(), "gauss-seidel": GaussSeidel()}
    scheme = parts.scheme or built_in.get(name) or Implicit(parts.acceleration)
    if scheme.iterates and stuck:
        raise InputError(
            f"master.scheme: the {scheme.name} scheme repeats steps, and {', '.join(stuck)} "
            'cannot be rolled back. Use scheme = "gauss-seidel" or "auto".'
        )
    stages = [list(stage) for stage in scheme.stages(graph) if stage]
    if sorted(name for stage in stages for name in stage) != sorted(graph.feeders):
        raise InputError(
            f"The {scheme.name} scheme's stages are {stages}. "
            f"They must name each of {', '.join(graph.feeders)} exactly once."
        )
    numbered = tuple(tuple(wiring.index[name] for name in stage) for stage in stages)
    lags = () if scheme.iterates else tuple(_lags(wiring, settings, numbered))
    return Strategy(scheme, reason, numbered, lags)


def _lags(wiring: Wiring, settings: Settings, stages: Sequence[Sequence[int]]) -> Iterator[str]:
    stage_of = {member: number for number, stage in enumerate(stages) for member in stage}
    delivery, told = deliveries(wiring, highest_degree(settings)), set()
    for reading, feed in _late_outputs(wiring):
        is_after = all(stage_of.get(o.member, -1) < stage_of[feed.member] for o in feed.origins)
        # A discrete input is always the value from the step's start, whatever the order.
        is_fresh = is_after and any(origin.variable.is_continuous for origin in feed.origins)
        is_late = delivery[feed] is Delivery.HELD and not is_fresh
        if is_late and reading.member not in told:
            told.add(reading.member)
            verb = "may follow" if reading.variable.feeds_from is None else "follows"
            yield (
                f"{wiring.labels[reading.slots[0]]} {verb} {wiring.labels[feed.slots[0]]} "
                f"directly, and then lags it by a step: its FMU offers no way to settle that "
                "between steps. If its outputs do follow its inputs at once, set "
                f"components.{wiring.roles[reading.member].name}.get_after_set = true."
            )
