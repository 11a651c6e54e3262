"""What a run's steps are to consist of, decided from the wired system and its stages."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from cobond.coupling.control import PredictionControl
from cobond.coupling.parts import Parts
from cobond.coupling.setup.capabilities import Delivery, FeedThrough, is_multiple
from cobond.coupling.setup.wiring import WiredInput, WiredOutput, Wiring, slots_of
from cobond.engine import plan as ops
from cobond.engine import quasi_newton
from cobond.engine.memory import Buffer
from cobond.engine.shared_memory import GivenInput
from cobond.system import Settings
from cobond.system.sources import only_jumps

MAX_DEGREE = 3


def highest_degree(settings: Settings) -> int:
    return MAX_DEGREE if settings.degree is None else settings.degree


def deliveries(wiring: Wiring, degree: int) -> dict[WiredInput, Delivery]:
    """For the inputs of every member that steps with the others."""
    found = {}
    for number, role in enumerate(wiring.roles):
        if role.period is None:
            through = wiring.feeding_through(number)
            for input in wiring.inputs[number].values():
                found[input] = role.delivery(input.variable, input in through, degree)
    return found


class Planner:
    def __init__(
        self,
        wiring: Wiring,
        settings: Settings,
        stages: Sequence[Sequence[int]],
        iterates: bool,
        saved: Sequence[int],
        parts: Parts,
        may_reject: bool,
    ) -> None:
        """The members in `saved` have their state saved at each step, and can repeat it."""
        self.wiring, self.settings, self.stages = wiring, settings, stages
        self.iterates, self.saved = iterates, saved
        self._needs_all_curves = parts != Parts() or settings.control == "ecco"
        """Even the inputs that are delivered as means get curves."""
        is_built_in = parts.control is None or type(parts.control) is PredictionControl
        is_built_in = is_built_in and parts.predictor is None and settings.control != "ecco"
        self.controls_step = is_built_in and settings.step is None
        """The engine sizes the steps of a batch itself, rather than keeping to a control's band."""
        self.degree = highest_degree(settings)
        self.deliveries = deliveries(wiring, self.degree)
        self.stepping = sorted(member for stage in stages for member in stage)
        roles = wiring.roles
        self.apart = [number for number, role in enumerate(roles) if role.period is not None]
        """Members that step by themselves: at a step of their own, or as passes find them slow."""
        self.slow = [member for member in self.apart if roles[member].is_slow]
        self.multirate = [member for member in self.apart if member not in self.slow]
        self.pausing = [m for m in self.stepping if self._pauses(m)]
        """Members that enter Event Mode at every point, because their inputs jump there."""
        self.event_time_slots = {
            m: wiring.new_slot(f"{roles[m].name} (event time)")
            for m in self.stepping
            if roles[m].member.fmu.extensions.event_time
            and not roles[m].event_mode
            and not settings.is_plain
        }
        self.coupled = [r for r in self._outputs_of(self.stepping) if r.users]
        self.repeats_all = len(saved) == len(self.stepping)
        # Undoing a visit to Event Mode is left to Python.
        can_undo = self.repeats_all and not self.pausing
        self.retries = may_reject and can_undo and self.controls_step
        """The engine rejects and retries steps itself."""
        self.guessed = self._guessed()
        """The continuous outputs whose course some member needs before they are known."""
        is_default = parts.scheme is None and parts.acceleration is None
        is_small = len(slots_of(self.guessed)) <= quasi_newton.MAX_UNKNOWNS
        self.converges = iterates and can_undo and is_default and is_small
        """The engine iterates steps itself."""
        self.timed = tuple(m for m in self.stepping if roles[m].event_mode and self.controls_step)
        """The members on whose time events the built-in control ends its steps."""
        is_prompt = not (self.multirate or self.pausing or self.event_time_slots)
        is_prompt = is_prompt and not any(role.member.fmu.clocks for role in roles)
        is_prompt = is_prompt and all(
            map(wiring.can_settle, filter(wiring.needs, self._outputs_of(self.stepping)))
        )
        self._handles_events = bool(self.timed) and is_prompt
        """The engine handles those events itself, since every member can follow one at once."""
        self.means = self._inputs_of(self.stepping, Delivery.MEAN, Delivery.SPLIT)
        is_free = self.controls_step and settings.degree is None and is_default
        self.has_inexact_means = not all(map(self._only_jumps, self.means))
        self.has_high_degrees = is_free and not self.has_inexact_means
        """Predictions may be of degree 4 or 5, which an input taken as its mean would waste."""
        self.meters = dict(self._meters())
        """For the ports of FMUs that keep no ledger of their own."""
        step = settings.step
        is_held = self.degree == 0 and step and is_multiple(settings.output_interval, step)
        system = wiring.system
        self.keeps_history = not is_held or bool(system.stop_when or system.limits or self.meters)
        """With held inputs and every row on the grid, nothing needs a history."""
        has_curves = settings.output_interval < settings.stop_time - settings.start_time
        columns = () if step and step >= settings.output_interval else system.columns
        signals = [*(c.signal for c in columns), *(drive.target for drive in system.drives)]
        self.enveloped = signals if has_curves else []
        """The signals that are drawn, but have steps that no row holds."""

    def _only_jumps(self, input: WiredInput) -> bool:
        """It follows held tables, as those of a timeline. Steps end at their jumps."""
        sources = (self.wiring.sources.get(slot) for _, terms in input.sums for slot, _ in terms)
        return all(map(only_jumps, sources))

    def _pauses(self, member: int) -> bool:
        role, inputs = self.wiring.roles[member], self.wiring.inputs[member].values()
        # Model exchange has its own event when a discrete input changes, where no tick is seen.
        if role.is_exchange and role.member.fmu.has_own_ticks:
            return not all(input.variable.is_continuous for input in inputs)
        return role.feed_through is FeedThrough.EVENT_MODE and bool(inputs)

    def given_inputs(self) -> Iterator[GivenInput]:
        """Where to find what each member was given for its last step."""
        for input in self.wiring.all_inputs():
            is_constant = self.deliveries.get(input) in (
                None,
                Delivery.MEAN,
                Delivery.FINAL,
                Delivery.SPLIT,
            )
            buffer = Buffer.TAKEN if is_constant else Buffer.CURVE0
            name, unit = self.wiring.roles[input.member].name, input.variable.unit
            for slot in input.slots:
                yield GivenInput(
                    name, self.wiring.labels[slot], unit.name if unit else "", buffer, slot
                )

    def _outputs_of(self, members: Iterable[int]) -> list[WiredOutput]:
        return [output for member in members for output in self.wiring.outputs[member].values()]

    def _inputs_of(self, members: Iterable[int], *ways: Delivery) -> list[WiredInput]:
        inputs = (input for member in members for input in self.wiring.inputs[member].values())
        return [input for input in inputs if not ways or self.deliveries[input] in ways]

    def _is_passed_on(self, output: WiredOutput, stepped: set[int]) -> bool:
        """Whether a later stage should see its new value."""
        is_wanted = any(f.member not in stepped and f in self.deliveries for f in output.users)
        # Until it is corrected, an output made from mean inputs is worse than its prediction.
        is_off = self.wiring.can_settle(output) and any(
            self.deliveries[input] is Delivery.MEAN for input in self.wiring.needs(output)
        )
        return is_wanted and not is_off

    def _guessed(self) -> list[WiredOutput]:
        stepped: set[int] = set()
        guessed = []
        for stage in self.stages:
            stepped.update(stage)
            for output in self._outputs_of(stage):
                is_early = any(user.member in stepped for user in output.users)
                is_needed = any(user.member not in self.slow for user in output.users)
                is_late = is_needed and not self._is_passed_on(output, stepped)
                if output.variable.is_continuous and (is_early or is_late):
                    guessed.append(output)
        return guessed

    def _meters(self) -> Iterator[tuple[tuple[str, str], ops.Power]]:
        wiring = self.wiring
        for name, port_name in (end for bond in wiring.system.bonds for end in bond.ports):
            member = wiring.index[name]
            role, inputs = wiring.roles[member], wiring.inputs[member]
            if role.period is None and not role.member.fmu.extensions.meters:
                port = role.member.ports[port_name]
                taken, given = wiring.sides(member, port)
                slots = {
                    taken: inputs[taken].slots[0],
                    given: wiring.outputs[member][given].slots[0],
                }
                if port.domain == "Thermal":
                    slots[port.shared] = -1
                is_constant = self.deliveries[inputs[taken]] in (Delivery.MEAN, Delivery.FINAL)
                meters = (wiring.new_slot("inflow"), wiring.new_slot("moved"))
                yield (name, port_name), ops.Power(slots[taken], is_constant, slots[given], meters)
