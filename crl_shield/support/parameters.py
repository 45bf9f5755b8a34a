"""The nodes' parameters. The nodes, the launch files and the docs all use these declarations."""

from dataclasses import dataclass

from crl_shield.support.settings import setting

MINUTES, WITHIN = 10.0, 10.0
"""By default: how long a calibration may take, and how far from its start the robot may go, m."""


@dataclass(frozen=True)
class RobotParameters:
    robot: str = setting("a built-in robot, or a profile's path", "jackal")


@dataclass(frozen=True)
class ShieldParameters(RobotParameters):
    barrier: str = setting("a barrier's path; by default, the robot's own", "")
    stamped_in: bool = setting("`cmd_vel_in` is `TwistStamped`, not `Twist`", True)
    stamped_out: bool = setting("`cmd_vel` is `TwistStamped`, not `Twist`", True)
    ackermann_in: bool = setting("for a car: `cmd_vel_in` is `AckermannDriveStamped`", False)
    ackermann_out: bool = setting("for a car: `cmd_vel` is `AckermannDriveStamped`", False)
    autostart: bool = setting("configure and activate without a lifecycle manager", True)
    shadow: bool = setting("decide and report, but pass every command on unchanged", False)
    learning: bool = setting("tighten the barrier from overlong stops and damage", True)
    persist: bool = setting("keep what is learned, and any latched stop, across restarts", True)
    learned_dir: str = setting("where; by default, below `$ROS_HOME/crl_shield`", "")
    damage_budget: int = setting(
        "how often the robot may be damaged before it stays stopped", 5, bounds=(0, 1e9)
    )
    discovery_time: float = setting(
        "how long to look for publishers of `emergency_stop` before the first motion",
        3.5,
        unit="s",
        bounds=(1, 60),
    )


@dataclass(frozen=True)
class SimParameters(RobotParameters):
    world: str = setting(
        "`room`, `corridor`, `posts`, `mixed`, `crowd`, `overhangs`, `drops`, `ramps`, "
        "or a map's YAML file",
        "room",
    )
    seed: int = setting("decides the world, the conditions and the noise", 0, bounds=(0, 2**53))
    start: str = setting("`x, y, yaw` in the world; by default, at random", "")
    speed: float = setting("simulated seconds per second", 1.0, bounds=(0.05, 100))
    gui: bool = setting("open PyBullet's window", False)
    stamped: bool = setting("`cmd_vel` is `TwistStamped`, not `Twist`", True)
    ackermann: bool = setting("for a car: `cmd_vel` is `AckermannDriveStamped`", False)
    goals: bool = setting("hand out one goal after another, until someone else sends one", False)
    faults: str = setting("sensor faults by name, separated by commas; each of middling size", "")
    furniture_on_map: bool = setting("a generated world's map shows more than its walls", True)


@dataclass(frozen=True)
class LocatedParameters(RobotParameters):
    localisation: str = setting(
        "the topic of the robot's pose on the map; `none` if odometry is in the map's frame",
        "amcl_pose",
    )
    seed: int = setting("decides the random choices", 0, bounds=(0, 2**53))


@dataclass(frozen=True)
class PlannerParameters(LocatedParameters):
    budgets: str = setting("a budgets file's path; by default there are none", "")
    map: str = setting("a map's YAML file; by default, the `map` topic", "")
    persist: bool = setting("keep what is learned across restarts", True)
    learned_dir: str = setting("where; by default, below `$ROS_HOME/crl_shield`", "")


@dataclass(frozen=True)
class PolicyParameters(LocatedParameters):
    policy: str = setting("a policy's path; by default, the robot's own", "")
    stamped_in: bool = setting("`cmd_vel_in` is `TwistStamped`, not `Twist`", True)
    stamped_out: bool = setting("`cmd_vel` is `TwistStamped`, not `Twist`", True)
    checkpoint: str = setting("train online, save to this file, and go on from it next time", "")


@dataclass(frozen=True)
class DriverParameters(RobotParameters):
    driver: str = setting(
        "follow `subgoal`, or how to misbehave",
        "flat_out",
        choices=("follower", "flat_out", "random", "seeking"),
    )
    seed: int = setting("decides the drive", 0, bounds=(0, 2**53))


@dataclass(frozen=True)
class RecordParameters(RobotParameters):
    bag: str = setting("the new bag's folder; by default, named after the time", "")
    topics: str = setting("more topics to record, separated by commas", "")
    all: bool = setting("record every topic in the namespace, cameras too", False)


@dataclass(frozen=True)
class ReplayParameters(RobotParameters):
    bag: str = setting("the bag to play", "")
    rate: float = setting("seconds of the bag per second, at most", 1.0, bounds=(0.001, 1e6))
    scan: str = setting("the bag's scan topic, or one per lidar; by default, found by type", "")
    odom: str = setting("its odometry topic", "")
    commands: str = setting("its command topic", "")
    cloud: str = setting("its point cloud topic, or one per sensor", "")
    range: str = setting("its range topic, or one per sensor", "")
