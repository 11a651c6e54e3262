"""The linear model of a co-simulation FMU that cannot be put into a state of our choice.

It is taken from the running instance: by directional derivatives, or else from its responses to
small steps of each input, between which it rolls back.
"""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Sequence

import numpy as np
from scipy.linalg import expm, logm

from cobond.analysis.linear.boxes import (
    Box,
    directional_slopes,
    inputs_of,
    read,
    read_all,
    states_of,
    with_value,
)
from cobond.errors import InputError
from cobond.importer.instances.base import Instance
from cobond.system import Member, Signal
from cobond_fmus.solvers import Failure
from cobond_fmus.solvers.integrator import Vector

STEPS = 200
"""Of each step response."""
_STEP_SHARE = 1e-3
"""Of an input's size. Less would drown in the errors of the FMU's solver."""
_NEGLIGIBLE = 1e-7
"""A singular value of the Hankel matrix, as a share of the largest."""
_MOST_STATES = 30


class LinearBox(Box):
    """Slopes that were found once, which hold near this point only."""

    def __init__(
        self,
        instance: Instance,
        member: Member,
        outputs: Sequence[Signal],
        time: float,
        step: float,
    ) -> None:
        def now(signals: Iterable[Signal]) -> Vector:
            return np.array([read(instance, member, signal) for signal in signals])

        pairs = states_of(member)
        inputs = [named.signal for named in inputs_of(member) if named.variable.is_continuous]
        self._outputs, self._u, values = list(outputs), now(inputs), now(outputs)
        if pairs and instance.interface.directional_derivatives:
            states, rates = ([named.signal for named in each] for each in zip(*pairs, strict=True))
            super().__init__(member, now(states))
            self._values = np.append(now(rates), values)
            self._slopes = directional_slopes(instance, member, [*rates, *outputs], states + inputs)
            self.method = "directional derivatives"
        elif instance.interface.rollback:
            responses = _step_responses(instance, member, inputs, outputs, time, step)
            self._slopes = _realised(member.name, responses, step)
            super().__init__(member, np.zeros(len(self._slopes) - len(outputs)))
            self._values = np.append(self.x, values)
            self.names = [member.label(f"state{n + 1}") for n in range(len(self.x))]
            self.method = f"differences with rollback, over {STEPS} steps of {step:g} s"
        else:
            raise InputError(
                f"{member.name} has no equations, model exchange, directional derivatives, states "
                "that take start values, or rollback, so it cannot be linearised. Ask its "
                "supplier for one of these, or put a model in its place."
            )
        self._origin = np.append(self.x, self._u)

    def _evaluated(self) -> list[float]:
        """The rates, then the outputs."""
        return list(self._values + self._slopes @ (np.append(self.x, self._u) - self._origin))

    def get(self, signal: Signal) -> float:
        if signal in self.inputs:
            return float(self._u[self.inputs.index(signal)])
        return self._evaluated()[len(self.x) + self._outputs.index(signal)]

    def set(self, signal: Signal, value: float) -> None:
        if signal in self.inputs:
            self._u[self.inputs.index(signal)] = value

    def rates(self) -> list[float]:
        return self._evaluated()[: len(self.x)]

    def slopes(self, outputs: Sequence[Signal]) -> Vector:
        rows = [len(self.x) + self._outputs.index(signal) for signal in outputs]
        return self._slopes[[*range(len(self.x)), *rows]]


def _step_responses(
    instance: Instance,
    member: Member,
    inputs: Sequence[Signal],
    outputs: Sequence[Signal],
    time: float,
    step: float,
) -> Vector:
    """By step, output and input, for a unit of the input."""

    def response(signal: Signal, value: float) -> Vector:
        old = read_all(instance, member, signal.variable)
        instance.write(
            member.fmu.variables[signal.variable], with_value(member, old, signal, value)
        )
        rows, now = [], time
        for count in range(1, STEPS + 1):
            while (left := time + count * step - now) > 1e-6 * step:
                result = instance.do_step(now, step if instance.is_rigid else left)
                if result.discarded or result.terminate:
                    raise Failure(f"{member.name} refuses a step of {step:g} s at t = {now:g} s.")
                now = result.reached
                if result.event:
                    instance.enter_event_mode()
                    instance.iterate_event()
                    instance.enter_step_mode()
            rows.append([read(instance, member, output) for output in outputs])
        instance.resume(state)
        return np.array(rows)

    responses, state = np.zeros((STEPS, len(outputs), len(inputs))), instance.capture()
    try:
        for n, signal in enumerate(inputs):
            value = read(instance, member, signal)
            change = _STEP_SHARE * max(abs(value), 1.0)
            above, below = response(signal, value + change), response(signal, value - change)
            responses[:, :, n] = (above - below) / (2 * change)
    finally:
        if instance.is_sound:
            instance.forget(state)
    return responses


def _realised(name: str, responses: Vector, step: float) -> Vector:
    """[[A, B], [C, D]], by the eigensystem realisation algorithm (Juang and Pappa).

    What settles within the first step goes into D.
    """
    _, outputs, inputs = responses.shape
    by_input = abs(responses).max(axis=(0, 1), initial=0.0)
    by_input[by_input == 0] = 1.0
    by_output = abs(responses / by_input).max(axis=(0, 2), initial=0.0)[:, None]
    by_output[by_output == 0] = 1.0
    pulses, half = np.diff(responses / by_input / by_output, axis=0), (STEPS - 1) // 2
    places = np.add.outer(np.arange(half), np.arange(half))

    def hankel(shift: int) -> Vector:
        blocks: Vector = pulses[places + shift].transpose(0, 2, 1, 3)
        return blocks.reshape(half * outputs, half * inputs)

    left, sizes, right = np.linalg.svd(hankel(0), full_matrices=False)
    # Most singular values are the noise of the FMU's solver.
    noise = max(_NEGLIGIBLE * sizes.max(initial=1.0), 30 * sizes[_MOST_STATES:].max(initial=0.0))
    if not (order := int((sizes > noise).sum())) and sizes.max(initial=0.0) < 1e-3:
        return np.array(responses[-1])
    for count in range(order, 0, -1):
        root = np.sqrt(sizes[:count])
        transition = (left[:, :count] / root).T @ hankel(1) @ (right[:count].T / root)
        factors = np.linalg.eigvals(transition)
        if not ((factors.imag == 0) & (factors.real < 1e-6)).any():
            break
    else:
        count = 0
    if not count or sizes[count] > 1e-3 * sizes[0]:
        raise Failure(
            f"no continuous linear model follows the step responses of {name} at steps of "
            f"{step:g} s. It may hold a delay or a switch, or need another output interval."
        )
    C = left[:outputs, :count] * root * by_output
    first = np.linalg.solve(transition, root[:, None] * right[:count, :inputs]) * by_input
    with warnings.catch_warnings(action="ignore"):
        A = np.real(logm(transition)) / step
    integral = expm(step * np.block([[A, np.eye(count)], [np.zeros((count, 2 * count))]]))
    D = responses[0] - C @ first
    D[abs(D) < 1e-5 * by_output * by_input] = 0.0
    return np.block([[A, np.linalg.solve(integral[:count, count:], first)], [C, D]])
