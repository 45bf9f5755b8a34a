import numpy as np
import pytest

from crl_shield import Shield
from crl_shield.messages import Odometry, Scan


def test_the_outlook_has_the_pose_and_each_sensors_last_view():
    shield = Shield("jackal")
    shield.odometry(1.0, Odometry(2.0, 3.0, 0.5, 0.0, 0.0))
    assert shield.outlook(1.0) == ((2.0, 3.0, 0.5), [], [])
    shield.scan(1.0, Scan(np.full(360, 9.0), 0.0, np.pi / 180, 0.1, 20.0))
    _, (view,), (fitted,) = shield.outlook(1.0)
    assert view is fitted and (view.x, view.y, view.ranges.max()) == pytest.approx((2, 3, 9))


def test_a_new_barrier_brings_its_dead_time():
    shield = Shield("jackal")
    slower = shield.barrier.copy()
    slower.dead_time = 0.4
    shield.use(slower)
    shield.sent(1.0, 1.0, 0.0)
    shield.sent(1.1, 0.0, 0.0)
    for now in 1.3, 1.4:
        shield.odometry(now, Odometry(now / 1000, 0.0, 0.0, 0.0, 0.0))
    assert shield.situation(1.4).span.v_high == 1.0
