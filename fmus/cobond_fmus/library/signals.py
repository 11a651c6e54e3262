"""Sources and controllers. Their signals declare no unit, and take it from their connections."""

from collections.abc import Sequence

from cobond_fmus import (
    Component,
    Discrete,
    Equations,
    Every,
    Input,
    ListParameter,
    Output,
    Parameter,
    State,
    after,
    clip,
    cos,
    delay,
    der,
    interpolate,
    maximum,
    minimum,
    pi,
    sign,
    sin,
    time,
    where,
)
from cobond_fmus.language.terms import Condition


class Step(Component):
    """Jumps once. At t0 itself it has already jumped."""

    height = Parameter(1.0, None, "Size of the jump")
    offset = Parameter(0.0, None, "Value before it")
    t0 = Parameter(0.0, "s", "Time of the jump")
    y = Output(None, "Signal")

    equations: Equations = (y == offset + where(time >= t0, height, 0),)


class Ramp(Component):
    """Moves at a constant rate from one level to another, and stays there."""

    height = Parameter(1.0, None, "Total change")
    offset = Parameter(0.0, None, "Value before it")
    t0 = Parameter(0.0, "s", "Time at which it starts")
    duration = Parameter(1.0, "s", "Time that it takes", above=0)
    y = Output(None, "Signal")

    equations: Equations = (
        y
        == offset
        + height * where(time >= t0 + duration, 1, where(time >= t0, (time - t0) / duration, 0)),
    )


class Sine(Component):
    """Sine wave that has always been running."""

    amplitude = Parameter(1.0, None, "Amplitude")
    offset = Parameter(0.0, None, "Mean")
    f = Parameter(1.0, "Hz", "Frequency", min=0)
    phase = Parameter(0.0, "rad", "Phase at time zero")
    y = Output(None, "Signal")

    equations: Equations = (y == offset + amplitude * sin(2 * pi * f * time + phase),)


class Pulse(Component):
    """Rectangular pulses from t0 on."""

    height = Parameter(1.0, None, "Size of a pulse")
    offset = Parameter(0.0, None, "Value between pulses")
    t0 = Parameter(0.0, "s", "Time of the first rise")
    period = Parameter(1.0, "s", "Time between rises", above=0)
    width = Parameter(0.5, "1", "Share of the period that a pulse lasts", above=0, max=1)
    edge = Discrete(0.0, "1", "Last edge: 1 for a rise, -1 for a fall, 0 for none", min=-1, max=1)
    y = Output(None, "Signal")

    # A run may start after t0. Until its first edge, only the time can tell the level.
    _depth = cos(2 * pi * ((time - t0) / period - width / 2)) - cos(pi * width)
    _began_inside = where((time >= t0) & (abs(edge) < 0.5), _depth, -1) >= 0

    equations: Equations = (y == offset + height * where(_began_inside, 1, maximum(edge, 0)),)
    events = (
        Every(period, after(edge) == 1, offset=t0),
        # At full width a fall meets the next rise, and must agree with it.
        Every(period, after(edge) == 1 - 2 * sign(1 - width), offset=t0 + width * period),
    )


class PWM(Component):
    """Pulse-width modulator. It reads the duty as each period begins, and is 1 for that share."""

    period = Parameter(1e-4, "s", "Time between rises", above=0)
    t0 = Parameter(0.0, "s", "Time of the first rise")
    duty = Input(0.5, "1", "Share of the period, kept between 0 and 1")
    fall = Discrete(-1e30, "s", "Time at which the latest pulse ends")
    y = Output("1", "1 during a pulse, else 0")

    equations: Equations = (y == where(time < fall, 1, 0),)
    events = (Every(period, after(fall) == time + clip(duty, 0, 1) * period, offset=t0),)


class Gain(Component):
    """Multiplies by a constant, without lag."""

    k = Parameter(1.0, None, "Gain")
    u = Input(0.0, None, "Signal in")
    y = Output(None, "Signal out")

    equations: Equations = (y == k * u,)


class Sum(Component):
    """Weighted sum of two signals, without lag. With k2 = -1 it is their difference."""

    k1 = Parameter(1.0, None, "Weight of u1")
    k2 = Parameter(1.0, None, "Weight of u2")
    u1 = Input(0.0, None, "First signal")
    u2 = Input(0.0, None, "Second signal")
    y = Output(None, "Sum")

    equations: Equations = (y == k1 * u1 + k2 * u2,)


class Blend(Component):
    """Fades from one signal to another, without lag. A weight of 0 or 1 makes it a switch."""

    u1 = Input(0.0, None, "Signal at w = 0")
    u2 = Input(0.0, None, "Signal at w = 1")
    w = Input(0.0, "1", "Weight of u2")
    y = Output(None, "Signal out")

    equations: Equations = (y == (1 - w) * u1 + w * u2,)


class Limiter(Component):
    """Keeps a signal between two limits. Reaching one is an event."""

    y_min = Parameter(-1.0, None, "Lower limit")
    y_max = Parameter(1.0, None, "Upper limit")
    u = Input(0.0, None, "Signal in")
    y = Output(None, "Signal out")

    equations: Equations = (y == where(u > y_max, y_max, where(u < y_min, y_min, u)),)
    requires = (y_min <= y_max,)


class Lookup(Component):
    """Straight lines between the points of a table, held level beyond both ends."""

    xs = ListParameter((0.0, 1.0), None, "Values of u, rising")
    ys = ListParameter((0.0, 1.0), None, "Values of y at those")
    u = Input(0.0, None, "Signal in")
    y = Output(None, "Signal out")

    equations: Equations = (y == interpolate(u, xs, ys),)


class SampleHold(Component):
    """Reads a signal at regular times, without delay or rounding, and holds it in between."""

    period = Parameter(0.01, "s", "Time between samples", above=0)
    t0 = Parameter(0.0, "s", "Time of the first sample")
    u = Input(0.0, None, "Signal in")
    y = Discrete(0.0, None, "Last sample")

    events = (Every(period, after(y) == u, offset=t0),)


class Delay(Component):
    """Passes a signal on unchanged, a fixed time later."""

    T = Parameter(1.0, "s", "Dead time", above=0)
    y0 = Parameter(0.0, None, "Value until the signal comes")
    u = Input(0.0, None, "Signal in")
    y = Output(None, "Signal out")

    equations: Equations = (y == delay(u, T, y0),)


class TransferFunction(Component):
    """A ratio of polynomials in s, of order one or more, that starts at rest.

    The numerator must be no longer than the denominator, whose first coefficient is not zero.
    """

    numerator = ListParameter((1.0,), None, "Coefficients, from the highest power of s")
    denominator = ListParameter((1.0, 1.0), None, "Coefficients, from the highest power of s")
    u = Input(0.0, None, "Signal in")
    x = State(0.0, None, "States of the controllable canonical form", size=denominator.size - 1)
    z = Output(None, "der(x[1]), then x", size=denominator.size)
    y = Output(None, "Signal out")

    equations: Equations = (
        denominator @ z == u,
        z[1:] == x,
        der(x) == z[:-1],
        y == numerator @ z[-numerator.size :],
    )


class StateSpace(Component):
    """A linear system, whose matrices are lists of rows. Its signals are u[1], y[1] and so on."""

    A = ListParameter(((-1.0,),), None, "State matrix")
    B = ListParameter(((1.0,),), None, "Input matrix")
    C = ListParameter(((1.0,),), None, "Output matrix")
    D = ListParameter(((0.0,),), None, "Feed-through matrix")
    u = Input(0.0, None, "Signals in", size=B[0].size)
    x = State(0.0, None, "States", size=A.size)
    y = Output(None, "Signals out", size=C.size)

    equations: Equations = (der(x) == A @ x + B @ u, y == C @ x + D @ u)


class _Controller(Component, partial=True):
    """What the continuous and the sampled controller share."""

    Kp = Parameter(1.0, None, "Proportional gain")
    Ki = Parameter(0.0, None, "Integral gain, per second")
    Kd = Parameter(0.0, None, "Derivative gain, in seconds")
    Tt = Parameter(0.1, "s", "Time in which the integral unwinds at a limit", above=0)
    y_min = Parameter(-1e30, None, "Lower limit of the command")
    y_max = Parameter(1e30, None, "Upper limit of the command")
    setpoint = Input(0.0, None, "Wanted value")
    measurement = Input(0.0, None, "Actual value")

    requires: Sequence[Condition] = (y_min <= y_max,)


_C = _Controller
_ERROR = _C.setpoint - _C.measurement
# Without integral action, nothing would ever undo what the unwinding put into the integral.
_INTEGRATES = sign(abs(_C.Ki))


class PID(_Controller):
    """Continuous PID controller in parallel form, with limits and anti-windup by back-calculation.

    The derivative acts on the filtered measurement, so a jump of the setpoint gives no kick.
    Start `filtered` at the measurement's start value.
    """

    Tf = Parameter(0.01, "s", "Time constant of the derivative's filter", above=0)
    integral = State(0.0, None, "Integral part of the command")
    filtered = State(0.0, None, "Filtered measurement")
    demand = Output(None, "Command before the limits")
    y = Output(None, "Command")

    equations: Equations = (
        Tf * der(filtered) == _C.measurement - filtered,
        demand == _C.Kp * _ERROR + integral - _C.Kd * der(filtered),
        y == where(demand > _C.y_max, _C.y_max, where(demand < _C.y_min, _C.y_min, demand)),
        der(integral) == _C.Ki * _ERROR + _INTEGRATES * (y - demand) / _C.Tt,
    )


class SampledPID(_Controller):
    """Digital PID controller with limits and anti-windup, which acts without computing delay.

    The derivative is the measurement's backward difference, and zero at the first sample. The
    integral follows Euler's forward rule, so where it has a limit to unwind at, Tt >= period.
    """

    period = Parameter(0.01, "s", "Time between samples", above=0)
    demand = Discrete(0.0, None, "Command before the limits")
    y = Discrete(0.0, None, "Command")
    integral = Discrete(0.0, None, "Integral part of the next command")
    sample = Discrete(0.0, None, "Last measurement read")
    started = Discrete(0.0, "1", "1 from the first sample on", min=0, max=1)

    events = (
        Every(
            period,
            after(demand)
            == _C.Kp * _ERROR + integral - started * _C.Kd * (_C.measurement - sample) / period,
            after(y) == clip(after(demand), _C.y_min, _C.y_max),
            after(integral)
            == integral
            + period * (_C.Ki * _ERROR + _INTEGRATES * (after(y) - after(demand)) / _C.Tt),
            after(sample) == _C.measurement,
            after(started) == 1,
        ),
    )
    requires = (
        *_C.requires,
        (_C.Tt >= period) | (abs(_C.Ki) <= 0) | (minimum(-_C.y_min, _C.y_max) >= 1e30),
    )
