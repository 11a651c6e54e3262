"""Prediction of degree 4 and 5, as terms that are added to the cubic's. The kernel mirrors this.

An FMU is still given a cubic: the one that agrees with the higher polynomial at the step's four
Lobatto points, and so has its end values and its integral. The states then gain the full order.
"""

from __future__ import annotations

from collections.abc import Sequence

from cobond.engine import plan as ops
from cobond.engine.arithmetic import Arithmetic
from cobond.engine.memory import Buffer, Register

R, P = Register, Buffer

Cubic = Sequence[float]


def _newton_terms(ages: Sequence[float], h: float) -> tuple[Cubic, Cubic]:
    """The products of (s + age) over the first four ages and over all five, as cubics in s."""
    products = [[1.0, 0.0, 0.0, 0.0, 0.0, 0.0]]
    for age in ages:
        last = products[-1]
        products.append([c * age + lower for c, lower in zip(last, [0.0, *last], strict=False)])
    for c in products[4:]:
        # Take off multiples of s (s - h) (s^2 - h s + h^2 / 5), which is zero at those points.
        for n in (5, 4):
            c[n - 1] += 2 * h * c[n]
            c[n - 2] -= 1.2 * h * h * c[n]
            c[n - 3] += 0.2 * h * h * h * c[n]
    return products[4], products[5]


class HighDegree(Arithmetic):
    def _add_terms(self, j: int, terms: tuple[Cubic, Cubic], d4: float, d5: float) -> None:
        c0, *rest = (self.p[P.CURVE0 + n][j] for n in range(4))
        d5 = d5 if self.r[R.EXTRA_DEGREE] > 1 else 0.0
        added = (c + d4 * terms[0][n] + d5 * terms[1][n] for n, c in enumerate(rest, 1))
        self._set_curve(j, c0, *added)

    def _differences(self, j: int) -> tuple[float, float]:
        """The fourth and the fifth divided difference, with VALUE as the newest point."""
        r, p, h = self.r, self.p, self.r[R.STEP]
        e1 = (p[P.VALUE][j] - p[P.HISTORY0][j]) * (1 / h)
        e2 = (e1 - p[P.HISTORY1][j]) * (1 / (h + r[R.AGE1]))
        e3 = (e2 - p[P.HISTORY2][j]) * (1 / (h + r[R.AGE2]))
        e4 = (e3 - p[P.HISTORY3][j]) * (1 / (h + r[R.AGE3]))
        return e4, (e4 - p[P.HISTORY4][j]) * (1 / (h + r[R.AGE4]))

    def PredictHigher(self, op: ops.PredictHigher) -> None:
        r, p = self.r, self.p
        if r[R.EXTRA_DEGREE]:
            terms = _newton_terms((0.0, r[R.AGE1], r[R.AGE2], r[R.AGE3], r[R.AGE4]), r[R.STEP])
            for j in op.slots:
                self._add_terms(j, terms, p[P.HISTORY4][j], p[P.HISTORY5][j])

    def InterpolateHigher(self, op: ops.InterpolateHigher) -> None:
        r, h = self.r, self.r[R.STEP]
        if r[R.EXTRA_DEGREE]:
            terms = _newton_terms((-h, 0.0, r[R.AGE1], r[R.AGE2], r[R.AGE3]), h)
            for j in op.slots:
                self._add_terms(j, terms, *self._differences(j))

    def EstimateHigher(self, op: ops.EstimateHigher) -> None:
        r, p, h = self.r, self.p, self.r[R.STEP]
        r[R.ROW_EXTRA_DEGREE] = extra = r[R.EXTRA_DEGREE]
        if not r[R.MORE_POINTS]:
            return
        span4 = h * (h + r[R.AGE1]) * (h + r[R.AGE2]) * (h + r[R.AGE3]) * (h + r[R.AGE4])
        span5 = span4 * (h + r[R.AGE5])
        startup, errors, row_error = self._startup_growth(), [0.0, 0.0], 0.0
        for j in range(op.signals):
            (scale, allowance), (_, e5) = self._scale(j, *startup), self._differences(j)
            e6 = (e5 - p[P.HISTORY5][j]) * (1 / (h + r[R.AGE5]))
            # Each degree doubles what prediction makes of noise.
            miss4 = (abs(e5) * span4 - 2 * allowance) * (1 / scale)
            miss5 = (abs(e6) * span5 - 4 * allowance) * (1 / scale)
            errors = [
                max(errors[0], miss4 * p[P.WEIGHT][j]),
                max(errors[1], miss5 * p[P.WEIGHT][j]),
            ]
            row_error = max(row_error, miss5 if extra > 1 else miss4)
        r[R.ERROR4], r[R.ERROR5] = errors
        r[R.ROW_ERROR] = row_error if extra else r[R.ROW_ERROR]

    def CommitHigher(self, op: ops.CommitHigher) -> None:
        r, p, h = self.r, self.p, self.r[R.STEP]
        if r[R.POINTS] == 4:
            for j in range(op.signals):
                p[P.HISTORY4][j], p[P.HISTORY5][j] = self._differences(j)
            r[R.MORE_POINTS] = min(r[R.MORE_POINTS] + 1, 2.0)
        r[R.AGE3], r[R.AGE4], r[R.AGE5] = h + r[R.AGE2], h + r[R.AGE3], h + r[R.AGE4]
