"""What step code sees of `cobond_fmus` inside its FMU, which carries a copy of this file."""

import math


class StepperBase:
    _curves: dict[str, tuple[float, ...]]

    def start(self, time: float) -> None:
        """Set the first outputs and any private state from the parameters."""

    def step(self, time: float, step_size: float) -> None:
        """Go from `time` to `time + step_size`, and set the outputs for the end."""
        raise NotImplementedError

    def input_at(self, name: str, time: float) -> float:
        """An input at a time within the step, as the master predicts it."""
        start, value, first, second, third = self._curves[name]
        s = time - start
        return value + s * (first + s * (second / 2 + s * third / 6))


class _Stepper(StepperBase):
    def __init_subclass__(cls, partial: bool = False) -> None:
        pass


def _given(value: float, *arguments: object, **options: object) -> float:
    return float(value)


def _output(*arguments: object, guess: float = 0.0, **options: object) -> float:
    return float(guess)


STAND_INS = {
    "Stepper": _Stepper,
    "Parameter": _given,
    "Input": _given,
    "Discrete": _given,
    "Output": _output,
    "pi": math.pi,
}
"""What stands in for `cobond_fmus` inside an FMU."""
