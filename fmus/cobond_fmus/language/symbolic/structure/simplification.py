"""What the equations with plain numbers as coefficients tell, before any is solved.

Those of connections are all of this kind.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

from cobond_fmus.language.model import Assignment, Expr, Symbol
from cobond_fmus.language.symbolic.calculus import number, substitute
from cobond_fmus.language.symbolic.joining import Residual
from cobond_fmus.language.symbolic.linear import ROUNDING, linear_form


def without_aliases(
    residuals: Sequence[Residual], guesses: Mapping[Symbol, float], kept: Collection[Symbol]
) -> tuple[list[Residual], dict[Symbol, float], list[Assignment]]:
    """Remove each `a == b` or `a == -b`, and with it an unknown that is not to be `kept`.

    Returns the other equations, their unknowns' guesses, and the values of those removed.
    """
    parents: dict[Symbol, tuple[Symbol, int]] = {}
    left = dict(guesses)

    def root(variable: Symbol) -> tuple[Symbol, int]:
        path, sign = [], 1
        while variable in parents:
            path.append((variable, sign))
            variable, factor = parents[variable]
            sign *= factor
        parents.update({passed: (variable, sign * before) for passed, before in path})
        return variable, sign

    others = []
    for residual in residuals:
        if pair := _alias(residual.value):
            (a, a_sign), (b, b_sign) = root(pair[0]), root(pair[1])
            removable = [x for x in (a, b) if x in left and x not in kept]
            if a != b and removable:
                # One with a guess is kept for Newton's method. Nodes' potentials go first.
                gone = min(removable, key=lambda x: (left[x] != 0, not x.name.endswith(")")))
                parents[gone] = (b if gone == a else a, a_sign * b_sign * pair[2])
                del left[gone]
                continue
        others.append(residual)
    values = {x: y if sign > 0 else -y for x in list(parents) for y, sign in [root(x)]}
    return (
        [Residual(substitute(value, values), text) for value, text in others],
        left,
        [Assignment(*pair) for pair in values.items()],
    )


def _alias(residual: Expr) -> tuple[Symbol, Symbol, int] | None:
    """`a`, `b` and `sign`, if the residual says that a = sign * b."""
    if not residual.is_Add or len(residual.args) != 2:
        return None
    (p, a), (q, b) = (term.as_coeff_Mul() for term in residual.args)
    if not (a.is_Symbol and b.is_Symbol and p.is_Integer and q.is_Integer and abs(p.p) == abs(q.p)):
        return None
    return a, b, -p.p // q.p


def with_hidden_constraints(
    residuals: Sequence[Residual], unknowns: Collection[Symbol]
) -> list[Residual]:
    """Where a sum of equations holds no unknown, put that sum in the place of one of them.

    The voltages round a loop of capacitors add up to zero, but no single equation says so, and
    index reduction sees only which variables each equation holds. (Otter and Elmqvist.)
    """
    rows: dict[int, dict[Symbol, float]] = {}
    constants: dict[int, Expr] = {}
    users: dict[Symbol, set[int]] = defaultdict(set)
    for n, (value, _) in enumerate(residuals):
        row = linear_form(value, unknowns)
        if row and row.coefficients and all(c.is_Number for c in row.coefficients.values()):
            rows[n], constants[n] = {x: float(c) for x, c in row.coefficients.items()}, row.constant
            for unknown in rows[n]:
                users[unknown].add(n)
    # The multiple of each original equation in a row.
    sums = {n: {n: 1.0} for n in rows}
    result = list(residuals)
    for n in sorted(rows, key=lambda n: len(rows[n])):
        entries = rows[n]
        if not entries:
            value = sum(number(share) * constants[k] for k, share in sums[n].items())
            texts = "` with `".join(residuals[k].text for k in sorted(sums[n])[:6])
            result[n] = Residual(value, texts)
            continue
        for unknown in entries:
            users[unknown].discard(n)
        pivot = min(entries, key=lambda x: (len(users[x]), x.name))
        for other in sorted(users[pivot]):
            ratio = rows[other][pivot] / entries[pivot]
            _subtract(rows[other], entries, ratio)
            _subtract(sums[other], sums[n], ratio)
            for unknown in entries:
                (users[unknown].add if unknown in rows[other] else users[unknown].discard)(other)
    return result


def _subtract(row: dict[Symbol, float], other: Mapping[Symbol, float], ratio: float) -> None:
    for key, entry in other.items():
        before = row.pop(key, 0.0)
        if not math.isclose(before, ratio * entry, rel_tol=ROUNDING):
            row[key] = before - ratio * entry
