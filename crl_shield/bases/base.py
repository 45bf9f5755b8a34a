"""What the shield, the experiments and the simulator ask of every kind of base."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

from crl_shield.bases.grid import Grid
from crl_shield.bases.search import Search
from crl_shield.messages import Command, Linear, as_command
from crl_shield.robot.profile import Profile


def clipped(value: float, low: float, high: float) -> float:
    return min(max(value, low), high)


class Base(ABC):
    brake: Command = (0.0, 0.0)
    """Its commands have as many values as this one."""
    rounds, manoeuvres = 16, 15_000
    """Learning's stops per cell, and those after random sequences of commands."""

    def __init__(self, profile: Profile) -> None:
        self.limits, drive = profile.limits, profile.drive
        strafes = drive.acceleration and self.limits.lateral
        self.ramps_apart = bool(strafes or drive.angular_acceleration) and not drive.steering
        """One axis may reach a new command while another still follows the old one."""

    @staticmethod
    @abstractmethod
    def grid(robot: Mapping[str, Any]) -> Grid:
        """The velocities that are learned for a `Profile.identity`."""

    @abstractmethod
    def nearest(self, search: Search, command: Command, steer: bool) -> tuple[Command, int]:
        """The command, or the nearest that it can drive and that leaves room for a slower one next;
        and the hazard that is in the way, or NOTHING."""

    def command(self, linear: Linear, angular: float) -> Command:
        """What is asked. It is longer than `brake` if it moves in a way that the base cannot."""
        command, axes = as_command(linear, angular), len(self.brake)
        return command if any(command[axes:]) else (*command, 0.0)[:axes]

    def limited(self, command: Command) -> Command:
        """The nearest that the base can follow."""
        limits = self.limits
        v = clipped(command[0], -limits.backwards, limits.linear)
        return v, clipped(command[1], -limits.angular, limits.angular)

    def obeyed(self, command: Command) -> Command:
        """What the base's own driver makes of a command."""
        return self.limited(command)

    def as_arc(self, command: Command) -> tuple[float, float, float]:
        """For looking ahead: the bearing that counts as forwards, and (v, ω) along it."""
        return 0.0, command[0], command[1]

    def from_arc(self, command: Command, v: float, w: float) -> Command:
        """The command, changed to this (v, ω) of `as_arc`."""
        return v, w

    def approach(self, cell: Command) -> tuple[Command, Command]:
        """For a stop from a cell of the grid: the command of the run-up, and the last one."""
        command = self.limited(cell)
        return command, command
