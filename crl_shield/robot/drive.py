"""A profile's `drive` and `limits`: the kind of base, its wheels, and what it can be asked."""

import math
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean
from typing import Any
from xml.etree.ElementTree import Element

from crl_shield.robot.urdf import attribute
from crl_shield.robot.wheels import (
    CAR,
    DIFFERENTIAL,
    KINDS,
    MECANUM,
    OMNI,
    Joint,
    kind_shown,
    turning_joints,
)
from crl_shield.support.errors import InputError
from crl_shield.support.settings import parse, setting


@dataclass(frozen=True)
class Steering:
    joints: tuple[str, ...] = setting("the URDF joints that steer the wheels", ())
    angle: float | None = setting(
        "the largest steering angle, either way; by default, the joints' limit",
        None,
        unit="rad",
        bounds=(0.05, 1.4),
    )
    rate: float | None = setting(
        "how fast that angle changes; by default, the joints' limit",
        None,
        unit="rad/s",
        bounds=(0.1, 100),
    )
    wheelbase: float | None = setting(
        "from the fixed axle to the steered one ahead of it; by default, from the URDF",
        None,
        unit="m",
        bounds=(0.05, 5),
    )
    axle: float | None = setting(
        "how far the fixed axle is ahead of the base frame; by default, from the URDF",
        None,
        unit="m",
        bounds=(-3, 3),
    )
    centres: bool = setting(
        "a zero `Twist` straightens the wheels, as with ros2_control's steering controllers", False
    )

    def angle_for(self, curvature: float) -> float:
        """Of a wheel in the middle of the steered axle, on an arc of this curvature in 1/m."""
        return math.atan(curvature * (self.wheelbase or 0.0))

    def curvature_at(self, angle: float) -> float:
        return math.tan(angle) / (self.wheelbase or math.nan)


@dataclass(frozen=True, kw_only=True)
class Drive:
    kind: str = setting("the [kind of base](bases.md)", DIFFERENTIAL, choices=KINDS)
    left: tuple[str, ...] = setting("the URDF joints of the driven wheels on the left", ())
    right: tuple[str, ...] = setting("those on the right", ())
    wheels: tuple[str, ...] = setting("`omni`: the joints of all wheels, in place of those two", ())
    torque: float | None = setting(
        "the most torque on one wheel; required with a URDF", None, unit="Nm", bounds=(0.001, 2000)
    )
    track_scale: float = setting(
        "the base driver's wheel separation multiplier; about 1.5 for skid steering",
        1.0,
        bounds=(0.5, 4),
    )
    acceleration: float | None = setting(
        "the base driver's limit on speeding up and slowing down, if it has one",
        None,
        unit="m/s²",
        bounds=(0.1, 100),
    )
    angular_acceleration: float | None = setting(
        "the same for the turn rate", None, unit="rad/s²", bounds=(0.1, 1000)
    )
    axle: float | None = setting(
        "`differential`: how far the point that it turns about is ahead of the base frame",
        None,
        unit="m",
        bounds=(-3, 3),
    )
    steering: Steering | None = setting("`car`: its steering", None)

    @property
    def driven(self) -> tuple[str, ...]:
        return *self.left, *self.right, *self.wheels


@dataclass(frozen=True)
class Limits:
    linear: float = setting("top speed", unit="m/s", bounds=(0.05, 10))
    angular: float = setting("top turn rate", unit="rad/s", bounds=(0.1, 12))
    reverse: float | None = setting(
        "top speed backwards, up to `linear`, which is the default",
        None,
        unit="m/s",
        bounds=(0, 10),
    )
    lateral: float | None = setting(
        "`mecanum` and `omni`: top speed sideways; by default, `linear`",
        None,
        unit="m/s",
        bounds=(0, 10),
    )

    @property
    def backwards(self) -> float:
        return self.linear if self.reverse is None else self.reverse

    @property
    def sideways(self) -> float:
        return self.lateral or 0.0

    @property
    def tops(self) -> tuple[float, ...]:
        """One for each value of a `Command`."""
        return self.linear, self.angular, *([self.lateral] if self.lateral else [])

    @property
    def speed(self) -> float:
        """The most in any direction, m/s."""
        return math.hypot(self.linear, self.sideways)


def fitted(drive: Drive, limits: Limits, model: Element, path: Path | None) -> tuple[Drive, Limits]:
    """Checked against any URDF, and with the defaults that depend on it or on the kind."""
    if path:
        _check_wheels(drive, model, path)
    if limits.backwards > limits.linear:
        raise InputError("limits.reverse: must not be above limits.linear")
    if drive.kind in (MECANUM, OMNI):
        limits = limits if limits.lateral is not None else replace(limits, lateral=limits.linear)
    elif limits.lateral:
        raise InputError(f"limits.lateral: the kind {drive.kind} cannot move sideways")
    if drive.axle and drive.kind != DIFFERENTIAL:
        raise InputError(f"drive.axle: not for the kind {drive.kind}")
    if drive.kind == CAR:
        steering = _measured(drive, turning_joints(model)) if path else _given(drive.steering)
        drive = replace(drive, steering=steering)
    elif drive.steering:
        raise InputError(f"drive.steering: not for the kind {drive.kind}")
    return drive, limits


def _check_wheels(drive: Drive, model: Element, path: Path) -> None:
    if not drive.torque:
        raise InputError("drive.torque: missing (the most torque on one wheel)")
    shown, sign = kind_shown(model, path, drive.driven)
    wheels = [j.get("name") for j in model.findall("joint") if j.get("type") == "continuous"]
    # With misspelt wheels, there may only seem to be too few.
    if shown not in ("", drive.kind) and (shown != DIFFERENTIAL or len(wheels) < 3):
        raise InputError(
            f"drive.kind: the profile says {drive.kind}, but the URDF's kind is {shown}: {sign}"
        )
    for key in ("left", "right", "wheels"):
        joints = getattr(drive, key)
        if (key == "wheels") != (drive.kind == OMNI):
            if joints:
                raise InputError(f"drive.{key}: not for the kind {drive.kind}")
        elif not joints or not set(joints) <= set(wheels):
            raise InputError(f"drive.{key}: {list(joints)} must be among the URDF's {wheels}")
    if drive.kind == MECANUM and not len(drive.left) == len(drive.right) == 2:
        raise InputError("drive.kind: mecanum needs two wheels on each side; differential does not")
    if drive.kind == OMNI and (len(set(drive.wheels)) < 3 or shown != OMNI):
        raise InputError("drive.kind: omni needs three or more wheels that point in several ways")
    if drive.kind == CAR and shown != CAR:
        raise InputError(
            "drive.kind: the profile says car, and the URDF steers no wheel, as a differential "
            "or mecanum base"
        )


def _given(steering: Steering | None) -> Steering:
    if not (steering and steering.angle and steering.rate and steering.wheelbase):
        raise InputError("drive.steering: without a URDF, give its angle, rate and wheelbase")
    return replace(steering, axle=steering.axle or 0.0)


def _measured(drive: Drive, joints: dict[str, Joint]) -> Steering:
    names = [name for name, joint in joints.items() if joint.upright]
    given = drive.steering or Steering(())
    if not given.joints or not set(given.joints) <= set(names):
        raise InputError(
            f"drive.steering.joints: {list(given.joints)} must be among the URDF's {names}"
        )
    pivots = [joints[name] for name in given.joints]
    front = fmean(pivot.place[0] for pivot in pivots)
    places = [j.place[0] for j in joints.values() if j.rolls and not {*j.carriers} & {*names}]
    axle = min(places, default=front) if given.axle is None else given.axle

    def limit(name: str) -> str:
        return attribute(pivots[0].element, "limit", name, "0")

    values: dict[str, Any] = {"angle": limit("upper"), "rate": limit("velocity")}
    values |= {"wheelbase": round(front - axle, 6), "axle": round(float(axle), 6)}
    values |= {key: value for key, value in vars(given).items() if value is not None}
    try:
        return parse(Steering, values, "drive.steering.")
    except InputError as error:
        raise InputError(f"{error}, by the URDF; give it in the profile") from error
