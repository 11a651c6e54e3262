"""A DC motor: as a model, as a black box that offers less and less, and as an ODE of its own."""

import re
import zipfile

import numpy as np
from scipy.integrate import odeint

import cobond
from cobond_fmus import Component, Input, Parameter, State, der

R, L, K, J, B = 2.0, 0.01, 0.05, 1e-4, 1e-5


class Motor(Component):
    R = Parameter(R, "Ohm", above=0)
    L = Parameter(L, "H", above=0)
    K = Parameter(K, "V*s/rad")
    J = Parameter(J, "kg*m^2", above=0)
    b = Parameter(B, "N*m*s/rad")
    wear = Parameter(1.0, "1", "A factor on the resistance")
    u, load = Input(0.0, "V"), Input(0.0, "N*m")
    i, w = State(0.0, "A"), State(0.0, "rad/s")
    equations = (L * der(i) == u - wear * R * i - K * w, J * der(w) == K * i - b * w - load)


def solved(times, volts=12.0, w0=0.0):
    """The current and the speed."""

    def rates(y, t):
        return [(volts - R * y[0] - K * y[1]) / L, (K * y[0] - B * y[1]) / J]

    return odeint(rates, [0, w0], np.append(0, times), rtol=1e-11, atol=1e-11)[1:].T


_REMOVED = {
    "exchange": r"<ModelExchange.*?(/>|</ModelExchange>)",
    "derivatives": r'providesDirectionalDerivatives?="true"',
    "states": r'<ContinuousStateDerivative .*?/>| derivative="\d+"',
    "rollback": r'canGetAndSetFMUState="true"',
}


def black_box(folder, *without, model=Motor):
    """An FMU with no annotation of ours."""
    zipfile.ZipFile(cobond.build(model, folder)).extractall(box := folder / "box")
    text = (box / "modelDescription.xml").read_text()
    for pattern in (r"<Annotations>.*?</Annotations>", *(_REMOVED[each] for each in without)):
        text, count = re.subn(pattern, "", text, flags=re.DOTALL)
        assert count
    (box / "modelDescription.xml").write_text(text)
    return box
