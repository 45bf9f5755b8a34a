import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scenes_3d import Drive, across, hall, profile_3d

from crl_shield import Reason, Shield
from crl_shield.messages import MAX_POINTS, Cloud
from crl_shield.robot.sensors import CloudSensor, Mount3D
from crl_shield.safety import convex
from crl_shield.safety.hazards import KIND, Kind
from crl_shield.sensing import rays
from crl_shield.sim.world import box, cylinder, hole, ramp, slab
from crl_shield.support.errors import InputError

JACKAL, TURTLEBOT = "jackal_3d", "turtlebot4_depth"
NOSE = {JACKAL: 0.254, TURTLEBOT: 0.171}
ANGLE = st.floats(-math.pi, math.pi)


def towards(robot, seconds=9, **things):
    """Flat out along x."""
    drive = Drive(hall(**things), profile_3d(robot))
    return drive, drive.go(drive.profile.limits.linear, seconds=seconds)


@given(ANGLE, st.floats(-math.pi / 2, math.pi / 2), ANGLE, st.booleans())
def test_a_mount_is_found_again_from_its_matrix(roll, pitch, yaw, optical):
    mount = Mount3D(0.5, 0.1, -0.2, roll, pitch, yaw, optical)
    assert Mount3D.at(mount.matrix, "").matrix == pytest.approx(mount.matrix, abs=1e-6)


@given(ANGLE, st.floats(-1.5, 1.5), ANGLE, ANGLE, st.floats(0.3, 9), st.floats(-2, 2))
def test_a_point_keeps_its_place_whatever_the_mount(roll, pitch, yaw, bearing, r, z):
    mount = Mount3D(0.5, 0.1, -0.2, roll, pitch, yaw)
    point = np.array([r * math.cos(bearing), r * math.sin(bearing), z - 0.5]) @ mount.matrix[:3, :3]
    found = rays.reduce(Cloud(point[None]), CloudSensor("", 10), mount, (0, 0, 0))
    (k,) = np.flatnonzero(np.diff(found.starts))
    assert abs(math.remainder(k * math.tau / rays.BEARINGS - bearing, math.tau)) < 0.0052
    assert (*found.ranges, *found.heights) == pytest.approx((r, z), abs=1e-4)


def test_order_padding_holes_and_precision_change_nothing():
    drive = Drive(hall(cylinder(2, 0, 0.2)))
    cloud = drive.sense().cloud()
    points, clean = cloud.points.reshape(-1, 3), drive.shield.reduce(0, cloud)
    padded = np.zeros(len(points), [("ring", "u1"), ("xyz", ">f8", 3), ("intensity", "f4")])
    padded["xyz"] = points
    junk = [(0, 0, 0), (np.nan, 1, 1), (np.inf, 0, 0), (1e30, 1e30, -1e30)]
    for other in points[::-1], padded["xyz"], np.vstack([junk, points]), points.tolist():
        found = drive.shield.reduce(0, Cloud(other))
        assert found.starts.tolist() == clean.starts.tolist()
        assert found.ranges == pytest.approx(clean.ranges)


def test_a_spinning_lidars_points_are_placed_by_their_times():
    times, w, sensor = np.linspace(0, 0.1, 200), 3.0, CloudSensor("", 10)
    ahead = (3 + 2 * (0.1 - times)) * np.exp(1j * w * (0.1 - times))  # one post, from on the way
    cloud = Cloud(np.column_stack([ahead.real, ahead.imag, 0 * times]), 5.0, times=times)
    found = rays.reduce(cloud, sensor, Mount3D(0.5), (2.0, w, 0.0))
    assert found.stamp == pytest.approx(5.1) and found.ranges == pytest.approx(3, abs=0.01)
    assert set(np.flatnonzero(np.diff(found.starts))) <= {719, 0, 1}


@pytest.mark.parametrize(
    ("cloud", "reason"),
    [
        (Cloud(np.ones((5, 2))), Reason.INVALID_SCAN),
        (Cloud(np.ones((5, 3)), times=np.ones(4)), Reason.INVALID_SCAN),
        (Cloud(np.ones((5, 3)), stamp=math.nan), Reason.INVALID_SCAN),
        (Cloud(np.broadcast_to(1.0, (MAX_POINTS + 1, 3))), Reason.CLOUD_TOO_LARGE),
        (Cloud(np.empty((0, 3))), Reason.BLIND_LIDAR),
        (Cloud(np.full((4, 4, 3), np.nan)), Reason.BLIND_LIDAR),
        (Cloud(np.ones((5, 3)), frame="camera"), Reason.WRONG_FRAME),
    ],
)
def test_a_cloud_that_cannot_be_used_stops_the_robot_until_a_good_one_comes(cloud, reason):
    drive = Drive(hall())
    drive.go(0.5, seconds=0.2)
    drive.shield.cloud(drive.now, cloud)
    assert drive.shield.filter(drive.now, 0.5, 0.0)[:3] == (0, 0, reason)
    assert reason is Reason.INVALID_SCAN or reason.value in drive.faults()
    assert drive.go(0.5, seconds=0.2) == {"safe"}


def test_a_cloud_from_a_sensor_that_the_profile_lacks_is_named():
    with pytest.raises(InputError, match="jackal has no `cloud` number 0"):
        Shield("jackal").cloud(0.0, Cloud(np.ones((5, 3))))


def test_late_and_frozen_clouds_are_named_as_scans_are():
    drive = Drive(hall())
    drive.go(1.0, seconds=0.5)
    frozen = drive.cloud()
    drive.spoil = lambda cloud: frozen._replace(stamp=cloud.stamp)
    assert "frozen_scan" in drive.go(1.0, seconds=1) and "frozen_scan" in drive.faults()
    drive = Drive(hall())
    drive.spoil = lambda cloud: cloud._replace(stamp=cloud.stamp - 1.5)
    assert drive.go(1.0, seconds=1) == {"late_scan"}


@pytest.mark.parametrize("robot", NOSE)
@pytest.mark.parametrize(
    ("heights", "reason"), [((0, 0.12), "obstacle"), ((0.2, 0.23), "obstacle"), (None, "drop")]
)
def test_it_stops_close_to_a_low_box_a_board_and_a_drop_and_remembers_them(robot, heights, reason):
    things = {"solids": [slab(*across(2), *heights)]} if heights else {}
    drive, reasons = towards(robot, **things or {"holes": [hole(*across(2), 0.15)]})
    assert reason in reasons and 1.65 < drive.state.x + NOSE[robot] < 2
    drive.go(-0.2, seconds=0.5), drive.go(0, math.pi / 2, seconds=4)
    drive.go(drive.profile.limits.linear, seconds=3)
    assert drive.state.x + NOSE[robot] < 2


@pytest.mark.parametrize("robot", NOSE)
def test_a_low_robot_passes_under_a_table_that_a_tall_one_stops_for(robot):
    table = [slab(*across(1.8), 0.55, 0.59)]
    low, reasons = towards(robot, 2 if robot == JACKAL else 8, solids=table)
    assert reasons == {"safe"} and low.state.x > 2.2
    tall = Drive(hall(solids=table), profile_3d(robot, height=0.8))
    tall.go(tall.profile.limits.linear, seconds=8)
    assert 1.6 < tall.state.x + NOSE[robot] < 1.8


def test_the_nose_goes_under_a_board_that_the_lidar_on_top_would_hit():
    drive, _ = towards(JACKAL, 6, solids=[slab(*across(2), 0.31, 0.35)])
    assert drive.shield.tables.extent.tops == pytest.approx([0.248, 0.41])
    assert drive.shield.tables.sweeps.parts[:, convex.FRONT] == pytest.approx([0.254, 0.052])
    assert drive.state.x + 0.254 > 2 and drive.state.x + 0.052 < 2
    drive.go(-0.5, seconds=2)
    assert drive.state.x < 1.5


@pytest.mark.parametrize("robot", NOSE)
@pytest.mark.parametrize("pitch", [-4, 0, 4])
def test_a_ramp_and_the_floor_under_a_pitching_robot_are_no_obstacle(robot, pitch):
    slope = ramp(3.6, 0, 4, 13, 4 * math.tan(math.radians(10 + min(-pitch, 0))))
    drive = Drive(hall(solids=[slope]), replace(profile_3d(robot), lidar=()))
    drive.go(0, seconds=0.3)
    drive.pitch = math.radians(pitch)
    drive.go(0, seconds=0.3)
    (tracker,) = drive.shield.snapshot().surroundings.trackers
    ahead = [layer.view.ranges[:20].min() for layer in (tracker, *tracker.ledges)]
    assert min(ahead) > 5 and drive.go(0.09) == {"safe"}


def test_floor_that_no_sensor_has_seen_needs_allowed_contact_and_a_drop_is_never_allowed():
    drive = Drive(hall(holes=[hole(*across(1), 0.5)]), profile_3d(TURTLEBOT))
    assert "unseen" in drive.go(-0.3, seconds=2) and drive.state.x > -0.15
    drive.shield.allow_contact(drive.now, True)
    drive.go(-0.08, seconds=4)
    assert drive.state.x < -0.3
    drive.go(0.3, seconds=6), drive.go(0.08, seconds=4)
    assert drive.last.reason is Reason.DROP and 0.6 < drive.state.x + NOSE[TURTLEBOT] < 1


def test_a_cloud_without_its_floor_is_named_and_the_profile_can_say_so():
    def filtered(cloud):
        return cloud._replace(points=np.where(cloud.points[..., 2:] < -0.3, np.nan, cloud.points))

    profile = profile_3d()
    declared = replace(profile, cloud=(replace(profile.cloud[0], floor=False),))
    for each, faults, least, most in (profile, {"no_floor"}, 0, 0.2), (declared, set(), 1.9, 2.1):
        drive = Drive(hall(), each)
        drive.spoil = filtered
        drive.go(1.0, seconds=2)
        assert drive.faults() == faults and least <= drive.state.x < most


def test_its_own_parts_and_specks_do_not_stop_it_and_a_thin_post_does():
    drive = Drive(hall(cylinder(5, 0, 0.01)))

    def spoil(cloud):
        points = cloud.points.copy()
        flat, specks = points.reshape(-1, 3), drive.rng.choice(points.size // 3, 8)
        flat[specks] *= np.minimum(1.2 / np.linalg.norm(flat[specks], axis=1), 1)[:, None]
        points[:, :20] = (-0.2, 0, 0)  # an antenna
        return cloud._replace(points=points)

    drive.go(0, seconds=0.3)
    drive.spoil = spoil
    drive.go(0, seconds=1)
    assert drive.go(1.0, seconds=3) == {"safe"} and drive.faults() == {"specks"}
    drive.go(2.0, seconds=3)
    assert drive.world.room(*drive.state[:2]) > 0.215 and drive.state.x > 4.4


@pytest.mark.parametrize("robot", NOSE)
def test_what_is_taken_away_in_view_is_forgotten(robot):
    drive = Drive(
        hall(box(1.8, 1, 0.3, 0.3), solids=[slab(1.8, 0, 0.4, 1, 0, 0.15)]), profile_3d(robot)
    )
    drive.go(0, seconds=0.5)
    assert all(
        len(each.points) for each in drive.shield.snapshot().surroundings.trackers[-1].ledges[:1]
    )
    drive.world = hall()
    drive.go(0, seconds=1)
    drive.go(0.3, seconds=8)
    assert drive.state.x > 2.3 and abs(drive.state.y) < 0.01


def test_someone_who_walks_is_tracked_in_a_cloud():
    drive = Drive(hall(), profile_3d(people=True))
    for step in range(30):
        drive.world = hall(*(cylinder(2 + aside, step * 0.05 - 1, 0.06) for aside in (0, 0.2)))
        drive.go(0)
    ((x, y, _, speed, _),) = drive.shield.people(drive.now)
    assert (x, y, speed) == pytest.approx((2.1, 0.5, 1), abs=0.2)
    assert Kind.PERSON in drive.shield.situation(drive.now).hazards[:, KIND]


def test_tf_overrides_a_clouds_mount_and_the_mismatch_is_named():
    true = profile_3d()
    drive = Drive(hall(), replace(true, cloud=(replace(true.cloud[0], mount=Mount3D(0.8)),)))
    drive.clouds = Drive(hall(), true).clouds
    drive.shield.mount(drive.now, 0, true.cloud[0].mount, "lidar_3d")
    assert drive.go(1.0, seconds=1) == {"safe"} and drive.faults() == {"mount_mismatch"}


def test_real_clouds_show_floor_as_floor_and_furniture_as_obstacles(data):
    import real_clouds

    from crl_shield.sensing.floor import FLOOR

    places = {  # model-labelled from the pictures: open floor, then the faces of furniture or walls
        "room_scan1.pcd": ([(2, 0), (4, 0.3), (-1, 1)], [(-1.35, 0), (0.3, -0.8), (2.05, -0.6)]),
        "capture0001.pcd": ([(1.75, 0), (1.8, 0.7)], [(1.92, 0.7), (1.95, -0.2)]),
        "outdoor_lidar.ply": ([(0, -4), (5, 0), (-4, -1)], [(0, 2.5), (-2.5, -2.1)]),
    }
    for name, (floor, furniture) in places.items():
        points = real_clouds.read(data / "clouds" / name)
        nearest, mapped = real_clouds.classified(points, real_clouds.MOUNTS[name])
        things = np.minimum(nearest, 99) * real_clouds.WAYS
        for x, y in floor:
            assert (
                mapped.states[
                    tuple(np.round(np.divide((x, y), mapped.cell) - mapped.corner).astype(int))
                ]
                == FLOOR
            ), (name, x, y)
        for x, y in furniture:
            assert np.abs(things - complex(x, y)).min() < 0.15, (name, x, y)


@pytest.mark.parametrize(("pitch", "least", "most"), [(2, 2, 2), (10, 0.4, 0.7), (-10, 2, 2)])
def test_it_is_slow_downhill_and_not_uphill(pitch, least, most):
    profile = profile_3d()
    drive = Drive(hall(), replace(profile, cloud=(replace(profile.cloud[0], floor=False),)))
    lean = math.tan(math.radians(pitch))  # the walls lean, and the floor stays under the wheels
    shear = np.array([[1, 0, 0], [0, 1, 0], [-lean, 0, 1]], np.float32)
    drive.spoil = lambda cloud: cloud._replace(points=cloud.points @ shear)
    drive.go(2.0, seconds=0.5)
    assert least <= drive.last.linear <= most
    assert drive.last.reason is (Reason.SAFE if least == 2 else Reason.SLOPE)
