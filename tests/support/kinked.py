"""Models with narrow features and with limits to rest on. Each gives the exact `q` at `STOP`."""

import math

from cobond_fmus import (
    Component,
    Input,
    ListParameter,
    Output,
    Parameter,
    State,
    clip,
    cos,
    der,
    exp,
    interpolate,
    log,
    maximum,
    minimum,
    sign,
    sin,
    sqrt,
    tanh,
    time,
    where,
)

STOP = 3600.0


class _Area(Component, partial=True):
    w = Parameter(1.0, None)
    xs = ListParameter((0, 100, 100.1, 102, 102.1, 3600))
    ys = ListParameter((0, 0, 50, 50, 0, 0))
    q = State(0.0)


_T, _Q = _Area.w * time, der(_Area.q)


def _table(x):
    return interpolate(x, _Area.xs, _Area.ys)


class TimeTable(_Area):
    equations = (_Q == _table(_T),)
    exact = 100


class BackwardTable(_Area):
    left = Output()
    equations = (left == 3000 - 2 * _T, _Q == _table(left))
    exact = 50


class StateTable(_Area):
    x = State(3000.0)
    equations = (der(x) == -1, _Q == _table(x))
    exact = 100


class LateTable(_Area):
    """Its integral has long left zero, and the steps have grown long, when the pulse comes."""

    x, q = State(-3000.0), State(1.0)
    equations = (der(x) == 1, der(q) == _table(x))
    exact = 101


class StiffTable(_Area):
    x = State(0.0)
    equations = (der(x) == 1e5 * (_T - x), _Q == _table(x))
    exact = 100


class TableInACondition(_Area):
    equations = (_Q == where(_table(_T) > 25, 1, 0),)
    exact = 2


class TableInARoot(_Area):
    z = Output()
    equations = (z + z**3 == _table(_T) + _table(_T) ** 3, _Q == z)
    exact = 100


class Triangle(_Area):
    equations = (_Q == maximum(0, 1 - abs(_T - 777)),)
    exact = 1


class Parabola(_Area):
    x = State(0.0)
    equations = (der(x) == 1, _Q == maximum(0, 1 - (x - 777) ** 2))
    exact = 4 / 3


class Clips(_Area):
    x = State(0.0)
    equations = (der(x) == 1, _Q == clip(x - 500, 0, 1) - clip(x - 502, 0, 1))
    exact = 2


class Signs(_Area):
    x = State(0.0)
    equations = (der(x) == 1, _Q == sign(x - 500) - sign(_T - 503))
    exact = 6


class Crests(_Area):
    equations = (_Q == -minimum(0, 0.999 - sin(_T / 100)),)
    exact = 6 * 200 * (math.sqrt(1 - 0.999**2) - 0.999 * math.acos(0.999))


PULSES = (
    *(TimeTable, BackwardTable, StateTable, StiffTable, TableInACondition, TableInARoot),
    *(LateTable, Triangle, Parabola, Clips, Signs, Crests),
)


class PulseSource(Component):
    """Its table acts on no state of its own."""

    xs, ys = ListParameter((0, 811, 811.01, 811.02, STOP)), ListParameter((0, 0, 100, 0, 0))
    w, y = Parameter(1.0, None), Output()
    equations = (y == interpolate(w * time, xs, ys),)


class Area(Component):
    u, q = Input(0.0), State(0.0)
    equations = (der(q) == u,)


class _Resting(Component, partial=True):
    u = Input(0.0)
    q = State(0.0)
    x = State(0.0)


class SettlesOnALimit(_Resting):
    equations = (der(_Resting.x) == 1 - _Resting.x, der(_Resting.q) == minimum(_Resting.x, 1))
    exact = STOP - 1


class ComesToRest(_Resting):
    x = State(1.0)
    equations = (der(x) == -50 * x, der(_Resting.q) == abs(x))
    exact = 0.02


class RoundingOnALimit(_Resting):
    _one = sin(_Resting.x) ** 2 + cos(_Resting.x) ** 2
    equations = (der(_Resting.x) == 0.01, der(_Resting.q) == clip(_one, 0, 1))
    exact = STOP


class SmoothedFriction(_Resting):
    """It holds a sign(), but is continuous. Its speed settles where tanh is 0.5."""

    q = State(1.0)
    equations = (der(_Resting.x) == 0, der(q) == -0.5 - sign(q) * tanh(abs(q) / 1e-3))
    exact = -1e-3 * math.atanh(0.5)


RESTING = (SettlesOnALimit, ComesToRest, RoundingOnALimit, SmoothedFriction)


class Friction(Component):
    push = Parameter(0.0)
    belt = Parameter(0.0)
    v = State(1.0)
    equations = (der(v) == push - sign(v - belt),)


class Relay(Component):
    """Its sign() flips for ever without sliding. The period is 4 * sqrt(2)."""

    x, v = State(1.0), State(0.0)
    equations = (der(x) == v, der(v) == -sign(x))


class Roots(Component):
    x = State(1.0)
    far, farther, below, small = Output(), Output(), Output(), Output()
    equations = (
        der(x) == -x,
        log(far - 500) == x,
        sqrt(farther - 2e5) == x,
        log(-below - 40) == x,
        exp(1e5 * small) + small == 2 + x,
    )


class Undefined(Component):
    x = State(1.0)
    equations = (der(x) == minimum(-1, log(x - 0.5) + 100),)
