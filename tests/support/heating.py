"""A small system with a closed form, for tests of scenarios, results and commands."""

import numpy as np

TOML = """
# How warm does the block get?
[experiment]
stop_time = 10
output_interval = 0.5

[master]
tolerance = 1e-6

[components.block]
model = "ThermalNode"
parameters = { C_th = 2.0, R_th = 2.0, T_ambient = "20 degC" }
start = { T = "20 degC" }

[inputs]
"block.heat.Phi" = "5 W"
"""


def temperature(time, power=5.0):
    return 293.15 + 2.0 * power * (1 - np.exp(-np.asarray(time) / 4.0))


def write(folder, more="", name="block.toml"):
    path = folder / name
    path.write_text(TOML + more, encoding="utf-8")
    return path
