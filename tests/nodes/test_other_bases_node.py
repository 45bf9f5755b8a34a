"""A real shield_node for a mecanum base and for a car.

Simulated time waits for the node, and each step waits for its outcome.
"""

import math
import os
import subprocess
import sys
import time

import numpy as np
import pytest
import tf_messages
from driving import after
from remote import RemoteShield

from crl_shield import Reason
from crl_shield.sim.simulator import Simulator
from crl_shield.sim.world import World, walls


def until(holds, sim, shield, *command):
    deadline = time.monotonic() + 120
    while not holds(decision := after(sim, shield, *command, 0.05)):
        assert time.monotonic() < deadline, (sim.truth, decision)
    return decision


def test_a_mecanum_base_strafes_up_to_a_wall():
    with RemoteShield("rosbot_xl") as shield, Simulator(shield.profile) as sim:
        sim.reset(World(walls(4, 1.4)), np.random.default_rng(0))
        passed = until(lambda decision: decision.reason is Reason.SAFE, sim, shield, (0.0, 0.3), 0)
        assert passed[:2] == ((0, 0.3), 0)
        until(lambda d: d.reason is Reason.OBSTACLE and sim.truth.y > 0.4, sim, shield, (0, 0.8), 0)
        after(sim, shield, (0, 0.8), 0, 0.5)
        assert sim.damage == 0 and any(each.twist.linear.y == 0.3 for each in shield.sent)


def test_a_car_takes_ackermann_commands_and_its_stops_hold_the_steering(tmp_path):
    """The message package has to be on the library path from the start of a process."""
    built = tf_messages.build(tmp_path, "ackermann_msgs")
    path = os.pathsep.join([built.get("PYTHONPATH", ""), *sys.path])
    command = [sys.executable, __file__]
    subprocess.run(command, env=os.environ | built | {"PYTHONPATH": path}, check=True, timeout=300)


def drive_a_car():
    options = {"ackermann_in": True, "ackermann_out": True}
    with RemoteShield("f1tenth", **options) as shield, Simulator(shield.profile) as sim:
        sim.reset(World(walls(8, 8)), np.random.default_rng(0))
        until(lambda decision: decision.reason is Reason.SAFE, sim, shield, 0.5, 0.25)
        angles = [each.drive.steering_angle for each in shield.sent if each.drive.speed == 0.5]
        assert angles[-1] == pytest.approx(math.atan(0.33 * 0.5))
        until(lambda _: not shield.sent[-1].drive.speed, sim, shield, 0.0, 0.0)
        moving = [each.drive for each in shield.sent if each.drive.speed]
        assert shield.sent[-1].drive.steering_angle == moving[-1].steering_angle
        tight = until(lambda decision: decision.reason is Reason.LIMITED, sim, shield, 0.3, 2.0)
        assert tight[:2] == pytest.approx((0.3, 0.3 * math.tan(0.419) / 0.33))


if __name__ == "__main__":
    drive_a_car()
