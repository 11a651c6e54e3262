"""The parts of a light electric car that the library does not have."""

# ruff: noqa: F403, F405
from cobond_fmus import *
from cobond_fmus.library import BatteryCell, ThermalNode


class Cell(Component):
    """A cell that its own losses warm."""

    R0 = Parameter(1e-3, "Ohm", "Series resistance")
    cell = BatteryCell(Q=150, soc=0.9, R0=R0)
    body = ThermalNode(C_th=2500, R_th=3)
    port = Electrical()
    connections = (bond(port, cell.port), bond(cell.heat, body.heat))


class Battery(Component):
    """Twelve cells in series. The seventh has aged, and has twice the resistance."""

    cells = [Cell(R0=2e-3 if n == 7 else 1e-3) for n in range(1, 13)]
    port = Electrical()
    connections = circuit({port: (12, 0)} | {c.port: (n + 1, n) for n, c in enumerate(cells)})


class Motor(Component):
    """A motor with its inverter, as maps of its losses and of the most torque that it gives."""

    speeds = ListParameter((0, 3000, 6000, 9000), "rpm")
    torques = ListParameter((0, 30, 60), "N*m")
    losses = ListParameter(
        ((20, 250, 900), (80, 340, 1050), (200, 500, 1300), (400, 760, 1700)), "W"
    )
    voltages = ListParameter((36, 50), "V")
    limits = ListParameter(((60, 60), (40, 55), (20, 28), (13, 18)), "N*m")
    pedal = Input(0.0, "1", "Share of the most torque; negative to brake")
    tau, loss = Output("N*m"), Output("W")
    supply, shaft = Electrical(takes="u"), Rotational(takes="w")
    equations = (
        tau == pedal * interpolate((abs(shaft.w), supply.u), (speeds, voltages), limits),
        loss == interpolate((abs(shaft.w), abs(tau)), (speeds, torques), losses, smooth=True),
        shaft.tau == -tau,
        supply.power == tau * shaft.w + loss,
    )
    dissipation = loss


class Road(Component):
    """Rolling resistance and drag."""

    F_roll, c = Parameter(60, "N"), Parameter(0.35, "kg/m")
    flange = Translational(takes="v")
    _v = flange.v
    equations = (flange.F == F_roll * tanh(_v / constant(0.1, "m/s")) + c * _v * abs(_v),)
    dissipation = flange.power
