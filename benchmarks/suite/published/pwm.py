"""A synchronous buck converter at 10 kHz starts a DC motor. It switches 4,000 times."""

from cobond_fmus import Component, Discrete, Every, Input, Parameter, State, after, der
from suite.odes import Timed
from suite.problem import DOP853, ODEINT, Problem


class Buck(Component):
    """An ideal half bridge and an LC filter, at a fixed duty cycle."""

    period = Parameter(1e-4, "s", "Switching period")
    on_time = Parameter(6e-5, "s", "Time for which the upper switch conducts")
    supply = Parameter(48.0, "V", "Supply voltage")
    L = Parameter(1e-3, "H", "Inductance")
    R = Parameter(0.05, "Ohm", "Resistance of the inductor")
    C = Parameter(1e-4, "F", "Capacitance")
    i_load = Input(0.0, "A", "Current of the load")
    i = State(0.0, "A", "Current of the inductor")
    u = State(0.0, "V", "Output voltage")
    on = Discrete(1.0, "1", "Whether the upper switch conducts")

    equations = (L * der(i) == supply * on - u - R * i, C * der(u) == i - i_load)
    events = (Every(period, after(on) == 1), Every(period, after(on) == 0, offset=on_time))


class Motor(Component):
    """A permanent-magnet motor with a viscous load."""

    L = Parameter(2e-3, "H", "Inductance")
    R = Parameter(1.0, "Ohm", "Resistance")
    K = Parameter(0.1, "N*m/A", "Torque constant")
    J = Parameter(2e-4, "kg*m^2", "Inertia")
    b = Parameter(1e-3, "N*m*s", "Viscous load")
    u = Input(0.0, "V", "Voltage")
    i = State(0.0, "A", "Current")
    w = State(0.0, "rad/s", "Speed")

    equations = (L * der(i) == u - R * i - K * w, J * der(w) == K * i - b * w)


def rates(t, y, bridge):
    choke, u, armature, w = y.tolist()
    return [
        1e3 * (bridge - u) - 50 * choke,
        1e4 * (choke - armature),
        500 * (u - armature) - 50 * w,
        500 * armature - 5 * w,
    ]


SWITCHINGS = [(n + share) / 1e4 for n in range(2000) for share in (0.6, 1.0)]

PROBLEM = Problem(
    components={"buck": Buck, "motor": Motor},
    signals=[("motor.i", "buck.i_load"), ("buck.u", "motor.u")],
    stop_time=0.2,
    record=["buck.i", "buck.u", "motor.i", "motor.w"],
    ode=Timed(rates, [0.0] * 4, SWITCHINGS, lambda count, y: (y, 0.0 if count % 2 else 48.0)),
    solvers=(ODEINT, DOP853),
    atol=1e-14,
)
