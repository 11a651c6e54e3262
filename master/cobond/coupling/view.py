"""The read-only view of a run that step controls and observers get."""

from __future__ import annotations

from difflib import get_close_matches

from cobond.coupling.parts import BondPower
from cobond.coupling.setup.wiring import Wiring
from cobond.coupling.timing import Timing
from cobond.engine.memory import Buffer, Memory, Register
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
        return float(self._memory.buffers[Buffer.VALUE, self._slots[name]])

    def bond_powers(self) -> list[BondPower]:
        powers = []
        for bond in self._wiring.system.bonds:
            # A bond within one FMU has no port that the master feeds.
            ports = [power for port in bond.ports if (power := self._port_power(*port))]
            if ports:
                powers.append(BondPower(ports[0].transmitted, sum(p.residual for p in ports)))
        return powers

    def _port_power(self, name: str, port_name: str) -> BondPower | None:
        wiring, memory = self._wiring, self._memory
        member, values = wiring.index[name], memory.buffers[Buffer.VALUE]
        port, inputs = wiring.roles[member].member.ports[port_name], wiring.inputs[member]
        taken, given = wiring.sides(member, port)
        if taken not in inputs:
            return None
        output = port.inward * float(values[wiring.outputs[member][given].slots[0]])
        due = inputs[taken].due(values)[0]
        assumed = memory.curves(inputs[taken].slots, memory.registers[Register.END])[0]
        if port.domain != "Thermal":
            return BondPower(due * output, (assumed - due) * output)
        # A thermal port's power is its heat flow alone.
        if taken == port.summed:
            return BondPower(port.inward * due, port.inward * (assumed - due))
        return BondPower(output, 0.0)
