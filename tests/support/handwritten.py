"""The shipped physics scenarios as plain ODEs, written out without the library."""

import itertools

import numpy as np
from scipy.integrate import solve_ivp


def advance(rates, start, stop, state, *arguments):
    solution = solve_ivp(
        rates, (start, stop), state, "LSODA", args=arguments, rtol=1e-10, atol=1e-11
    )
    assert solution.success
    return solution.y[:, -1]


def duty_cycle_temperatures(times):
    """The housing's temperature at times when the supply switches."""

    def rates(t, state, u):
        i, w, rise = state
        R = 2 * (1 + 4e-3 * rise)
        return [
            (u - R * i - 0.05 * w) / 0.01,
            (0.05 * i - 7.5e-4 * w) / 1e-4,
            (R * i**2 - rise / 4) / 150,
        ]

    state, found = np.zeros(3), {}
    for start in range(0, 3600, 300):
        for begin, end, u in ((start, start + 120, 16), (start + 120, start + 300, 0)):
            state = advance(rates, begin, end, state, u)
            found[end] = 293.15 + state[2]
    return [found[time] for time in times]


def cart_balance(samples):
    """x and theta after this many periods of the controller."""

    def rates(t, state, F):
        _, theta, v, omega = state
        c, s = np.cos(theta), np.sin(theta)
        a = (F + 0.5 * s * (0.5 * omega**2 + 9.81 * c)) / (1.5 + 0.5 * s**2)
        return [v, omega, a, -(a * c + 9.81 * s) / 0.5]

    state = previous = np.array([0, np.radians(170), 0, 0])
    for _ in range(samples):
        speed = (state - previous) / 0.02
        F = 63 * (np.pi - state[1]) - 13 * speed[1] + 6.2 * state[0] + 8.3 * speed[0]
        previous, state = state, advance(rates, 0, 0.02, state, F)
    return state[:2]


def arm_accelerations(theta, omega, torque, payload=0.0):
    """By virtual work on point masses: a uniform rod is equivalent to two, at its Gauss points."""
    near, far = 0.5 - 12**-0.5, 0.5 + 12**-0.5
    points = [
        (0.5, 0.3 * near, 0),
        (0.5, 0.3 * far, 0),
        (0.25, 0.3, 0.2 * near),
        (0.25, 0.3, 0.2 * far),
        (payload, 0.3, 0.2),
    ]
    first, second = np.exp(1j * np.cumsum(theta))
    inertia, force = np.zeros((2, 2)), np.array(torque, dtype=float)
    for mass, a, b in points:
        jacobian = 1j * np.array([a * first + b * second, b * second])
        centripetal = -a * first * omega[0] ** 2 - b * second * sum(omega) ** 2
        inertia += mass * np.outer(jacobian.conj(), jacobian).real
        force += mass * (jacobian.conj() * (-9.81j - centripetal)).real
    return np.linalg.solve(inertia, force)


def arm_poses(stop):
    """The joint angles and the coppers' temperatures. The controllers never reach their limits."""
    times = [0, 1.5, 2.5, 4, 5, 6.5, 7.5, 9]
    poses = np.radians(np.repeat([(0, 0), (0, 90), (90, -90), (30, 60)], 2, axis=0))
    Kp, Ki, Kd, ratio, friction = np.array(
        [(40, 20), (160, 80), (1.5, 0.2), (40, 15), (0.05, 0.02)]
    )

    def rates(t, state):
        theta, omega, i, rise, integral, filtered = state.reshape(6, 2)
        error = [np.interp(t, times, column) for column in poses.T] - theta
        slope = (theta - filtered) / 0.01
        R = 2 * (1 + 4e-3 * rise)
        u = Kp * error + integral - Kd * slope
        alpha = arm_accelerations(theta, omega, 0.05 * ratio * i - friction * omega)
        di = (u - R * i - 0.05 * ratio * omega) / 0.01
        return np.concatenate([omega, alpha, di, (R * i**2 - rise / 4) / 5, Ki * error, slope])

    state = np.zeros(12)
    for start, end in itertools.pairwise([*(t for t in times if t < stop), stop]):
        state = advance(rates, start, end, state)
    return state[:2], 293.15 + state[6:8]
