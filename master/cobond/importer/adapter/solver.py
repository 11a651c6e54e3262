"""One compiled integrator, for one FMU or for several that are connected."""

from __future__ import annotations

import math
from collections.abc import Sequence
from ctypes import Structure, addressof, byref, c_char_p, c_double, c_void_p
from itertools import count, islice
from typing import Any, NamedTuple, Protocol

from cobond.errors import SimulationError
from cobond.importer.adapter import structures as c
from cobond.importer.adapter.sparsity import Rows, sparsity_of
from cobond.importer.description import Variable
from cobond.importer.instances.base import ERROR, OK, Instance
from cobond.importer.instances.exchange import ModelExchangeInstance


class Transfer(NamedTuple):
    """A call that passes signals between the FMUs of one solver, at each of its evaluations.

    The elements of all transfers are numbered in their order.
    """

    member: str
    references: tuple[int, ...]
    sizes: tuple[int, ...]
    """How many elements each variable has."""
    sums: tuple[tuple[float, tuple[tuple[int, float], ...]], ...] = ()
    """To set inputs: each element's offset, and its terms as (element, gain). Else it reads."""


class Part(Protocol):
    """An FMU of the solver."""

    name: str
    inner: ModelExchangeInstance
    structure: c.Fmu
    derivatives: list[tuple[Variable, Variable]]
    """Each state with its derivative. Empty if the description does not list them all."""

    def value_names(self) -> tuple[list[str], list[str], list[str]]:
        """Of the elements of its curved inputs, its states and its derivatives."""


def _array(kind: type[Structure], items: Sequence[Any]) -> Any:
    return (kind * len(items))(*items)


class CompiledSolver:
    """It starts when the last of its FMUs leaves initialisation, and ends with the last's close."""

    def __init__(self, transfers: Sequence[Transfer] = ()) -> None:
        self._transfers = transfers
        self.parts: list[Part] = []
        self._initialised = self._closed = 0
        self.structure = c.Solver()

    def add(self, part: Part) -> None:
        self.parts.append(part)
        part.structure.solver = addressof(self.structure)

    def note_initialised(self, start: float, stop: float, tolerance: float) -> None:
        self._initialised += 1
        if self._initialised < len(self.parts):
            return
        solver, first = self.structure, self.parts[0].inner
        solver.fmu_count = len(self.parts)
        solver.fmus = (c_void_p * len(self.parts))(*(addressof(p.structure) for p in self.parts))
        solver.time_resolution = 8 * math.ulp(max(abs(start), abs(stop)))
        solver.log = c.Log(lambda message: first.log(ERROR, message))
        self._connect()
        self._sparsity = sparsity_of(self._dependencies())
        for name, array in self._sparsity._asdict().items():
            setattr(solver, name, array.ctypes.data)
        solver.slope_runs = len(self._sparsity.slopes)
        solver.colour_count = int(self._sparsity.colours.max(initial=-1)) + 1
        kinds = zip(*(part.value_names() for part in self.parts), strict=True)
        names = [name.encode() for kind in kinds for own in kind for name in own]
        self._names = (c_char_p * (1 + len(names)))(b"time", *names)
        arguments = (byref(solver), c_double(start), c_double(tolerance), self._names)
        if not c.library().adapter_start(*arguments):
            raise SimulationError(
                f"{first.name}: there is not enough memory for the solver of its "
                f"{sum(part.inner.states for part in self.parts)} states. Run it as co-simulation."
            )

    def _connect(self) -> None:
        fmus = {part.name: addressof(part.structure) for part in self.parts}
        transfers: list[c.Transfer] = []
        sums: list[c.Sum] = []
        terms: list[c.Term] = []
        for each in self._transfers:
            variables = c.Variables.of(each.references, sum(each.sizes))
            transfers.append(c.Transfer(fmus[each.member], variables, len(sums), bool(each.sums)))
            for offset, own in each.sums or [(0.0, ())] * variables.size:
                sums.append(c.Sum(offset, len(terms), len(own)))
                terms += [c.Term(gain, signal) for signal, gain in own]
        solver = self.structure
        solver.transfers, solver.transfer_count = _array(c.Transfer, transfers), len(transfers)
        solver.sums, solver.terms = _array(c.Sum, sums), _array(c.Term, terms)
        solver.signals = (c_double * len(sums))()

    def _dependencies(self) -> Rows:
        """As the FMUs declare them, and on through the connections."""
        numbers, parts = count(), {part.name: part for part in self.parts}
        reach: dict[str, dict[int | None, frozenset[int]]] = {}
        """For each FMU's states and connected inputs, by reference: the states behind them."""
        for part in self.parts:
            sizes = {x.reference: part.inner.size(x) for x, _ in part.derivatives}
            reach[part.name] = {
                key: frozenset(islice(numbers, size))
                for key, size in (sizes.items() if sizes else [(None, part.inner.states)])
            }
        everything: dict[str, frozenset[int]] = {}

        def behind(part: Part, reference: int | None) -> frozenset[int]:
            own = reach[part.name]
            knowns = part.inner.fmu.dependencies.get(reference) if part.derivatives else None
            if knowns is not None:
                return frozenset().union(*(own.get(key, ()) for key in (reference, *knowns)))
            if part.name not in everything:
                everything[part.name] = frozenset().union(*own.values())
            return everything[part.name]

        signals: list[frozenset[int]] = []
        for each in self._transfers:
            sums = iter(each.sums)
            for reference, size in zip(each.references, each.sizes, strict=True):
                found: frozenset[int] = frozenset()
                if each.sums:
                    read = (signals[j] for _, terms in islice(sums, size) for j, _ in terms)
                    reach[each.member][reference] = found.union(*read)
                    everything.pop(each.member, None)
                else:
                    found = behind(parts[each.member], reference)
                signals += [found] * size
        rows: list[frozenset[int]] = []
        for part in self.parts:
            for _, rate in part.derivatives:
                rows += [behind(part, rate.reference)] * part.inner.size(rate)
            if not part.derivatives:
                rows += [behind(part, None)] * part.inner.states
        return tuple(rows)

    def note_closed(self) -> None:
        self._closed += 1
        if self._closed == len(self.parts):
            c.library().adapter_free(byref(self.structure))

    def take_failure(self) -> tuple[Instance, str, int] | None:
        """The FMU, function and status of the call that failed, unless the solver itself did."""
        solver = self.structure
        for part in self.parts:
            if addressof(part.structure) == solver.failed_fmu:
                status, solver.failed_fmu, solver.failed_status = solver.failed_status, None, OK
                function = c.function_names(part.inner.fmu.fmi)[solver.failed_call]
                return part.inner.culprit(function, status)
        return None
