"""Ready-made components, one module a domain.

A module is imported when one of its classes is first asked for, so listing names costs nothing.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from cobond_fmus.library.electrical import *  # noqa: F403
    from cobond_fmus.library.electronics import *  # noqa: F403
    from cobond_fmus.library.hydraulic import *  # noqa: F403
    from cobond_fmus.library.mechanisms import *  # noqa: F403
    from cobond_fmus.library.rotational import *  # noqa: F403
    from cobond_fmus.library.signals import *  # noqa: F403
    from cobond_fmus.library.thermal import *  # noqa: F403
    from cobond_fmus.library.translational import *  # noqa: F403

_DOMAINS = {
    "electrical": "VoltageSource CurrentSource Resistor Capacitor Inductor Series HBridge "
    "Winding DCConverter Transformer BatteryCell",
    "electronics": "Diode ExponentialDiode Switch OpAmp",
    "thermal": "Ambient TemperatureSource HeatSource HeatCapacity ThermalNode "
    "ThermalResistance Wall Convection Radiation ThermoelectricJunction",
    "translational": "ForceSource VelocitySource Mass Spring Damper SpringDamper Friction "
    "StickingFriction EndStop",
    "rotational": "TorqueSource SpeedSource Inertia Gear RotationalSpring RotationalDamper "
    "RotationalSpringDamper RotationalFriction Clutch RotationalEndStop",
    "mechanisms": "Drum ElasticBelt CartPendulum TwoLinkArm",
    "hydraulic": "PressureSource FlowSource Pump Accumulator Restriction Orifice ReliefValve "
    "FluidInertia Cylinder HydraulicSeries",
    "signals": "Step Ramp Sine Pulse PWM Gain Sum Blend Limiter Lookup SampleHold "
    "Delay TransferFunction StateSpace PID SampledPID",
}

NAMES = {name: f"{__name__}.{domain}" for domain in _DOMAINS for name in _DOMAINS[domain].split()}
"""Every component class, and the module that defines it."""

__all__ = list(NAMES)


def __getattr__(name: str) -> Any:
    if name not in NAMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(NAMES[name]), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *NAMES})
