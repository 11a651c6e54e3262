"""The read-only view of a run that step controls and observers get."""

from __future__ import annotations

from difflib import get_close_matches

from cobond.coupling.memory import Memory, Plane, Register
from cobond.coupling.parts import BondPower
from cobond.coupling.timing import Timing
from cobond.coupling.wiring import Wiring
from cobond.errors import InputError


class RunView:
    def __init__(self, wiring: Wiring, memory: Memory, timing: Timing) -> None:
        self._wiring, self._memory = wiring, memory
        self._slots = {label: slot for slot, label in enumerate(wiring.labels[: wiring.signals])}
        self.start_time, self.stop_time = timing.start, timing.stop

    @property
    def time(self) -> float:
        return float(self._memory.registers[Register.TIME])

    def __getitem__(self, name: str) -> float:
        if name not in self._slots:
            nearest = get_close_matches(name, self._slots, 1, 0.0)
            raise InputError(f"{name}: the run has no such signal. Record it, or try {nearest}.")
        return float(self._memory.planes[Plane.VALUE, self._slots[name]])

    def bond_powers(self) -> list[BondPower]:
        wiring, memory, powers = self._wiring, self._memory, []
        values, end = memory.planes[Plane.VALUE], memory.registers[Register.END]
        for bond in wiring.system.bonds:
            assumed, actual = [], []
            for name, port_name in bond.ports:
                member = wiring.index[name]
                port, feeds = wiring.roles[member].member.ports[port_name], wiring.feeds[member]
                taken, given = port.shared, port.summed
                taken, given = (taken, given) if taken in feeds else (given, taken)
                output = values[wiring.readings[member][given].slots[0]]
                offset, terms = feeds[taken].sums[0]
                used = memory.curves(feeds[taken].slots, end)[0]
                due = offset + sum(gain * values[slot] for slot, gain in terms)
                # A thermal port's power is its heat flow alone.
                if bond.domain == "Thermal":
                    used, due, output = (used, due, 1.0) if taken == port.summed else (1, 1, output)
                assumed.append(port.inward * used * output)
                actual.append(port.inward * due * output)
            powers.append(BondPower(float(actual[0]), float(sum(assumed))))
        return powers
