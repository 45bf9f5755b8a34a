"""A real shield_node with a 3-D lidar and a sonar, and no planar lidar."""

import time

import numpy as np
from driving import after, diagnosed
from remote import RemoteShield

from crl_shield import Reason
from crl_shield.messages import Cloud
from crl_shield.sim.simulator import Simulator
from crl_shield.sim.world import World, walls

SONAR = {"frame": "sonar", "rate": 20, "mount": {"x": 0.25, "z": 0.3}, "fov": 0.3}
LIDAR = {"frame": "top", "rate": 10, "mount": {"z": 0.4}, "columns": 720}


def test_it_stops_for_a_wall_and_names_a_cloud_that_it_cannot_read(write_profile):
    """Simulated time waits for the node, and each step waits for its outcome."""
    robot = write_profile(lidar=[], cloud=LIDAR, range=SONAR)
    with RemoteShield(robot) as shield, Simulator(shield.profile) as sim:
        sim.reset(World(walls(4, 6)), np.random.default_rng(0))
        deadline = time.monotonic() + 120
        while not (after(sim, shield, 1, 0, 0.1).reason is Reason.OBSTACLE and sim.truth.x > 1.2):
            assert time.monotonic() < deadline, (sim.truth, shield.decisions[-1])
        after(sim, shield, 1, 0, 1.5)
        assert sim.damage == 0

        send = shield.cloud
        shield.cloud = lambda now, cloud: send(now, Cloud(np.empty(0), cloud.stamp))
        words = "points cannot be read: it has no field x"
        diagnosed(shield, sim, lambda s: words in s.message and "invalid_scan" in s.message)
