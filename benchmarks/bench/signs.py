"""FMPy's container cannot change a signal's sign, which each of motor_cart's four bonds needs."""

from cobond_fmus import Component, Input, Output


class Signs(Component):
    """Negates four signals."""

    u0 = Input(0.0, "1", "First")
    u1 = Input(0.0, "1", "Second")
    u2 = Input(0.0, "1", "Third")
    u3 = Input(0.0, "1", "Fourth")
    y0 = Output("1", "Minus the first")
    y1 = Output("1", "Minus the second")
    y2 = Output("1", "Minus the third")
    y3 = Output("1", "Minus the fourth")

    equations = (y0 == -u0, y1 == -u1, y2 == -u2, y3 == -u3)
