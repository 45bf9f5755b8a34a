"""A profile's range sensors: planar lidars, point clouds and single beams, and where each sits."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from crl_shield.robot.urdf import rotation
from crl_shield.support.errors import InputError
from crl_shield.support.settings import Interval, setting

TURN = (-6.2832, 6.2832)
OPTICAL = np.array([[0.0, 0.0, 1.0], [-1.0, 0.0, 0.0], [0.0, -1.0, 0.0]])
"""Turns a camera's optical axes (x right, y down, z ahead) into x ahead, y left and z up."""
DOWNWARDS = math.radians(30)
"""A single beam that points down by more than this is a cliff sensor."""


def clock_offset() -> Any:
    meaning = "how far its clock is behind the shield's; any other lag of its stamps is delay"
    return setting(meaning, 0.0, unit="s", bounds=(-300, 300))


def same_frame(found: str, expected: str) -> bool:
    """A prefix such as `robot1/` is ignored, and a reading without a frame is taken on trust."""
    return not found or found.rpartition("/")[2] == expected.rpartition("/")[2]


@dataclass(frozen=True)
class Mount:
    """Of a planar lidar."""

    x: float = setting("ahead of the base frame", 0.0, unit="m", bounds=(-3, 3))
    y: float = setting("to its left", 0.0, unit="m", bounds=(-3, 3))
    yaw: float = setting("the direction of the beam at angle 0", 0.0, unit="rad", bounds=TURN)
    upside_down: bool = setting("the beams run clockwise, seen from above", False)

    @classmethod
    def at(cls, pose: np.ndarray, name: str) -> "Mount":
        """From the lidar's 4 × 4 pose in the base frame."""
        _check_reach(pose, name)
        if not abs(pose[2, 2]) >= math.cos(math.radians(5)):
            raise InputError(f"{name} is tilted by more than 5°")
        yaw = math.atan2(pose[1, 0], pose[0, 0])
        return cls(float(pose[0, 3]), float(pose[1, 3]), yaw, bool(pose[2, 2] < 0))

    @property
    def placement(self) -> tuple[float, float, float, float]:
        """x, y, yaw and the beams' sense of rotation (±1), in the base frame."""
        return float(self.x), float(self.y), float(self.yaw), -1.0 if self.upside_down else 1.0

    def text(self) -> str:
        """As a profile says it."""
        place = f"x: {self.x:.3f}, y: {self.y:.3f}, yaw: {math.degrees(self.yaw):.1f} deg"
        return f"{{{place}{', upside_down: true' * self.upside_down}}}"

    def close_to(self, other: "AnyMount") -> bool:
        """Within a centimetre and a degree."""
        if not isinstance(other, Mount) or self.upside_down != other.upside_down:
            return False
        turn = abs(math.remainder(self.yaw - other.yaw, math.tau))
        return math.hypot(self.x - other.x, self.y - other.y) < 0.01 and turn < math.radians(1)


@dataclass(frozen=True)
class Mount3D:
    """Of a sensor that may be tilted. The angles are a URDF's."""

    z: float = setting("above the floor", unit="m", bounds=(0.001, 5))
    x: float = setting("ahead of the base frame", 0.0, unit="m", bounds=(-3, 3))
    y: float = setting("to its left", 0.0, unit="m", bounds=(-3, 3))
    roll: float = setting("about x", 0.0, unit="rad", bounds=TURN)
    pitch: float = setting("about y; positive looks down", 0.0, unit="rad", bounds=TURN)
    yaw: float = setting("about z", 0.0, unit="rad", bounds=TURN)
    optical: bool = setting("its frame has x to the right, y down and z ahead", False)

    @classmethod
    def at(cls, pose: np.ndarray, name: str) -> "Mount3D":
        """From the 4 × 4 pose of its frame, over the floor beneath the base frame."""
        _check_reach(pose, name)
        if not 0 < pose[2, 3] <= 5:
            raise InputError(f"{name} is not between the floor and 5 m above it")
        # An optical frame has y pointing down and x level. Either form gives the same rotation.
        optical = bool(abs(pose[2, 0]) < 0.1 and pose[2, 1] < -0.1)
        turn = pose[:3, :3] @ OPTICAL.T if optical else pose[:3, :3]
        pitch = math.atan2(-turn[2, 0], math.hypot(turn[0, 0], turn[1, 0]))
        yaw = math.atan2(turn[1, 0], turn[0, 0])
        rest = rotation(0.0, pitch, yaw).T @ turn
        x, y, z = pose[:3, 3].tolist()
        return cls(z, x, y, math.atan2(rest[2, 1], rest[1, 1]), pitch, yaw, optical)

    @property
    def looks_down(self) -> bool:
        return bool(-self.matrix[2, 0] > math.sin(DOWNWARDS))

    @cached_property
    def matrix(self) -> np.ndarray:
        """The inverse of `at`. Do not change it."""
        pose, turn = np.eye(4), rotation(self.roll, self.pitch, self.yaw)
        pose[:3, :3], pose[:3, 3] = (
            turn @ OPTICAL if self.optical else turn,
            (self.x, self.y, self.z),
        )
        return pose

    @property
    def placement(self) -> tuple[float, float, float, float]:
        """As `Mount.placement`, for bearings that are counted from the robot's own heading."""
        return float(self.x), float(self.y), 0.0, 1.0

    def text(self) -> str:
        """As a profile says it."""
        angles = {"roll": self.roll, "pitch": self.pitch, "yaw": self.yaw}
        parts = [f"x: {self.x:.3f}, y: {self.y:.3f}, z: {self.z:.3f}"]
        parts += [f"{name}: {math.degrees(angle):.1f} deg" for name, angle in angles.items()]
        return f"{{{', '.join(parts)}{', optical: true' * self.optical}}}"

    def close_to(self, other: "AnyMount") -> bool:
        """Within a centimetre and half a degree."""
        return isinstance(other, Mount3D) and bool(abs(self.matrix - other.matrix).max() < 0.01)


AnyMount = Mount | Mount3D


def _check_reach(pose: np.ndarray, name: str) -> None:
    if not np.abs(pose[:2, 3]).max() <= 3:
        raise InputError(f"{name} is not within 3 m of the base frame")


class _Sensor:
    """What every kind has. `section` is its key in a profile."""

    rate: float
    mount: AnyMount | None

    @property
    def timeout(self) -> float:
        return max(0.5, 2.5 / self.rate)

    @property
    def placement(self) -> tuple[float, float, float, float]:
        return (self.mount or Mount()).placement


def _mount() -> Any:
    return setting("where it sits if TF does not say; by default, at the URDF's link `frame`", None)


def _noise() -> Any:
    return setting("σ of a range", 0.01, unit="m", bounds=(0, 0.1))


@dataclass(frozen=True)
class Lidar(_Sensor):
    section = "lidar"
    frame: str = setting("the scan's `frame_id`")
    rate: float = setting("scans per second", unit="Hz", bounds=(2, 200))
    topic: str = setting("the `LaserScan` topic", "scan")
    mount: Mount | None = _mount()
    masked: tuple[Interval, ...] = setting(
        "scan angles `[from, to]` that the robot's own parts hide", (), unit="rad", bounds=TURN
    )
    open_field: bool = setting("a beam that never returns means open space, not a fault", False)
    clock_offset: float = clock_offset()
    range_min: float = setting(
        "nearest return; the scan's own counts if it is larger", 0.1, unit="m", bounds=(0, 1)
    )
    noise: float = _noise()
    beams: int = setting("simulated: beams per scan", 360, bounds=(30, 16384))
    fov: float = setting("simulated: field of view", math.tau, unit="rad", bounds=(0.5, TURN[1]))
    range_max: float = setting("simulated: farthest return", 12.0, unit="m", bounds=(1.5, 300))
    dropout: float = setting("simulated: share of returns that are lost", 0.0, bounds=(0, 0.9))
    no_return: str = setting(
        "simulated: how a beam without a return reads", "inf", choices=("inf", "nan", "zero")
    )


@dataclass(frozen=True)
class CloudSensor(_Sensor):
    """A 3-D lidar or a depth camera."""

    section = "cloud"
    frame: str = setting("the cloud's `frame_id`")
    rate: float = setting("clouds per second", unit="Hz", bounds=(2, 200))
    topic: str = setting("the `PointCloud2` topic", "points")
    mount: Mount3D | None = _mount()
    floor: bool = setting("it sees the floor, so the robot keeps to floor that it has seen", True)
    clock_offset: float = clock_offset()
    range_min: float = setting("nearest return", 0.1, unit="m", bounds=(0, 1))
    range_max: float = setting("farthest return that counts", 20.0, unit="m", bounds=(1.5, 300))
    noise: float = _noise()
    kind: str = setting("simulated: what it is", "lidar", choices=("lidar", "camera"))
    columns: int = setting("simulated: points in a row", 720, bounds=(30, 4096))
    rows: int = setting("simulated: rows, or a lidar's beams", 16, bounds=(4, 2160))
    fov: float = setting("simulated: field of view", math.tau, unit="rad", bounds=(0.5, TURN[1]))
    vertical_fov: float = setting(
        "simulated: from the lowest row to the highest",
        math.radians(30),
        unit="rad",
        bounds=(0.1, 2.5),
    )
    dropout: float = setting("simulated: share of returns that are lost", 0.0, bounds=(0, 0.9))


@dataclass(frozen=True)
class RangeSensor(_Sensor):
    """A sonar or an infrared beam along its frame's x. One that points down is a cliff sensor."""

    section = "range"
    frame: str = setting("the reading's `frame_id`")
    rate: float = setting("readings per second", unit="Hz", bounds=(2, 200))
    topic: str = setting("the `Range` topic", "range")
    mount: Mount3D | None = _mount()
    clock_offset: float = clock_offset()
    range_min: float = setting(
        "nearest return; the reading's own counts if it is larger", 0.02, unit="m", bounds=(0, 1)
    )
    noise: float = _noise()
    fov: float = setting("simulated: the cone's width", 0.4, unit="rad", bounds=(0.01, 1.5))
    range_max: float = setting("simulated: farthest return", 3.0, unit="m", bounds=(0.03, 300))

    @property
    def is_cliff_sensor(self) -> bool:
        return self.mount is not None and self.mount.looks_down


Sensor = Lidar | CloudSensor | RangeSensor


def mount_at(sensor: Sensor, pose: np.ndarray, name: str) -> AnyMount:
    """From the 4 × 4 pose of the sensor's frame, over the floor beneath the base frame."""
    return (Mount if isinstance(sensor, Lidar) else Mount3D).at(pose, name)


def mount_line(sensor: Sensor, mount: AnyMount, frame: str) -> str:
    """What a profile says for a sensor that sits so, as Markdown code."""
    return f"`{sensor.section}: {{frame: {frame}, mount: {mount.text()}}}`"
