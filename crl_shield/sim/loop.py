"""A driver, a shield and the simulator in one process, without ROS."""

from collections.abc import Callable, Iterator
from typing import Protocol

from crl_shield.decision import Decision, Reason
from crl_shield.messages import Cloud, Linear, Odometry, Range, Scan
from crl_shield.sim.simulator import Simulator

Driver = Callable[[float, Odometry, Scan], tuple[Linear, float]]
"""From the time and the latest readings to a command's `linear` and `angular`."""


class Filter(Protocol):
    """A `Shield`, or something to compare one with."""

    def odometry(self, now: float, odometry: Odometry) -> None: ...
    def scan(self, now: float, scan: Scan) -> None: ...
    def cloud(self, now: float, cloud: Cloud) -> None: ...
    def range(self, now: float, reading: Range) -> None: ...
    def damage(self, now: float) -> None: ...
    def filter(self, now: float, linear: Linear, angular: float) -> Decision: ...


def drive(
    sim: Simulator, driver: Driver, shield: Filter | None, seconds: float
) -> Iterator[Decision]:
    """Run for `seconds`, yielding each period's decision once it has been sent."""
    period = sim.profile.shield.period
    for _ in range(round(seconds / period)):
        for now, message in sim.arrivals(period):
            if shield is None:
                break
            if isinstance(message, Odometry):
                shield.odometry(now, message)
            elif isinstance(message, Scan):
                shield.scan(now, message)
            elif isinstance(message, Cloud):
                shield.cloud(now, message)
            elif isinstance(message, Range):
                shield.range(now, message)
            else:
                shield.damage(now)
        command = driver(sim.time, sim.odometry, sim.scan)
        decision = shield.filter(sim.time, *command) if shield else Decision(*command, Reason.SAFE)
        sim.command(decision.linear, decision.angular)
        yield decision
