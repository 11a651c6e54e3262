"""The functions that equations can use. Only `where` raises events."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from cobond_fmus.errors import ModelError
from cobond_fmus.language.declarations import Discrete, ListParameter, State, declared_unit
from cobond_fmus.language.terms import (
    Condition,
    Equation,
    Node,
    Number,
    Operation,
    Term,
    Time,
    array_of,
    as_condition,
    as_term,
    caller,
)

time: Term = Time("time")


def der(state: Term) -> Term:
    """The rate of change of a state."""
    if not isinstance(array_of(state), State):
        raise ModelError(
            f"{caller()}: der({state!r}) needs a State. Declare one, and equate it to what you "
            "want to differentiate, or apply the chain rule yourself."
        )
    return Operation("der", state)


def after(variable: Term) -> Term:
    """The value of a state or a discrete just after an event."""
    if not isinstance(array_of(variable), State | Discrete):
        raise ModelError(
            f"{caller()}: after({variable!r}) needs a State or a Discrete, "
            "since an event can set nothing else."
        )
    return Operation("after", variable)


class Delayed(Term):
    """Its operands are the signal, the delay, and perhaps the value before the signal comes."""

    is_continuous = True


def delay(u: Term | float, T: Term, before: Term | float | None = None) -> Term:
    """The value that u had T earlier. For the first T it is `before`, or else u's start value."""
    return Delayed("delay", *map(as_term, (u, T) if before is None else (u, T, before)))


def arange(count: Term | int) -> Term:
    """The array 0, 1, ... count - 1."""
    return Operation("arange", as_term(count))


def constant(value: float, unit: str) -> Term:
    """A number with a unit, for what is not worth a parameter."""
    return Number(float(value), declared_unit(unit))


def where(condition: Condition | Equation, then: Term | float, otherwise: Term | float) -> Term:
    """`then` while the condition holds, else `otherwise`. Solvers stop where it changes."""
    return Operation("where", as_condition(condition), as_term(then), as_term(otherwise))


class Interpolation(Term):
    """Its operands are the point's coordinates, then as many axes, then the values."""

    def __init__(self, *operands: Node, smooth: bool) -> None:
        super().__init__("interpolate", *operands)
        self.smooth = smooth

    def __repr__(self) -> str:
        count = len(self.operands) // 2
        point, axes = (self.operands[n : n + count] for n in (0, count))
        shown = (*point, *axes) if count == 1 else (point, axes)
        option = ", smooth=True" if self.smooth else ""
        return f"interpolate({shown[0]!r}, {shown[1]!r}, {self.operands[-1]!r}{option})"


def interpolate(
    x: Term | float | Sequence[Term | float],
    xs: ListParameter | Sequence[ListParameter],
    ys: ListParameter,
    *,
    smooth: bool = False,
) -> Term:
    """The table of ys over xs at x, held level beyond its ends.

    For two or three dimensions, x and xs are tuples. Between the points it is linear along each
    axis, or with `smooth` a cubic spline.
    """
    point = tuple(x) if isinstance(x, Sequence) else (x,)
    axes = tuple(xs) if isinstance(xs, Sequence) else (xs,)
    if not all(isinstance(each, ListParameter) for each in (*axes, ys)):
        raise ModelError(f"{caller()}: interpolate(x, xs, ys) needs ListParameters as xs and ys.")
    if not 1 <= len(point) == len(axes) <= 3:
        raise ModelError(
            f"{caller()}: interpolate has {len(point)} coordinates and {len(axes)} axes. Give "
            "one axis for each coordinate, and one to three of them."
        )
    return Interpolation(*map(as_term, point), *axes, ys, smooth=smooth)


def _unary(name: str, description: str) -> Callable[[Term | float], Term]:
    def function(x: Term | float) -> Term:
        return Operation(name, as_term(x))

    function.__name__ = function.__qualname__ = name
    function.__doc__ = description
    return function


sin = _unary("sin", "The sine.")
cos = _unary("cos", "The cosine.")
tan = _unary("tan", "The tangent.")
asin = _unary("asin", "The inverse sine.")
acos = _unary("acos", "The inverse cosine.")
atan = _unary("atan", "The inverse tangent.")
sinh = _unary("sinh", "The hyperbolic sine.")
cosh = _unary("cosh", "The hyperbolic cosine.")
tanh = _unary("tanh", "The hyperbolic tangent.")
exp = _unary("exp", "The exponential.")
log = _unary("log", "The natural logarithm.")
sqrt = _unary("sqrt", "The square root, which halves the powers of the unit.")
sign = _unary("sign", "-1, 0 or 1, for x in any unit. Use `where` if the result jumps.")


def atan2(y: Term | float, x: Term | float) -> Term:
    """The angle of the point (x, y), between -pi and pi."""
    return Operation("atan2", as_term(y), as_term(x))


def minimum(a: Term | float, b: Term | float) -> Term:
    """The smaller of two."""
    return Operation("minimum", as_term(a), as_term(b))


def maximum(a: Term | float, b: Term | float) -> Term:
    """The larger of two."""
    return Operation("maximum", as_term(a), as_term(b))


def clip(x: Term | float, low: Term | float, high: Term | float) -> Term:
    """x, kept between two limits."""
    return minimum(maximum(x, low), high)
