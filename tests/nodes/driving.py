"""Driving a `RemoteShield`, and reading what it says of itself."""

import time

from crl_shield.sim.loop import drive


def after(sim, shield, linear, angular=0.0, seconds=0.8):
    return [*drive(sim, lambda *_: (linear, angular), shield, seconds)][-1]


def diagnosed(shield, sim, holds, meanwhile=lambda: None):
    """Keep the robot standing by until the diagnostics say so."""
    shield.diagnostics.clear()
    deadline = time.monotonic() + 20
    while not (shield.diagnostics and holds(shield.diagnostics[-1])):
        assert time.monotonic() < deadline, shield.diagnostics
        meanwhile()  # a best-effort message is lost if discovery has not finished
        after(sim, shield, 0, 0, 0.05)
    return shield.diagnostics[-1]


def value(status, key):
    return next(pair.value for pair in status.values if pair.key == key)
