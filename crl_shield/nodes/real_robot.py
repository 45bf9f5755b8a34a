"""The robot on a profile's topics, as a `Backend` for calibration."""

import time
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import rclpy
from rclpy.clock import Clock, ClockType
from rclpy.duration import Duration
from rclpy.exceptions import InvalidNamespaceException
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.parameter import Parameter
from rclpy.signals import SignalHandlerOptions

from crl_shield.messages import Damage, Linear, as_command
from crl_shield.nodes import common
from crl_shield.nodes.damage import DamageRule
from crl_shield.nodes.emergency_stop import EmergencyStop
from crl_shield.nodes.guard import Guard
from crl_shield.nodes.sensor_topics import SensorTopics
from crl_shield.nodes.wiring import full_name, guard_name
from crl_shield.shield.core import Shield
from crl_shield.support.errors import InputError, ShieldError
from crl_shield.support.parameters import ShieldParameters

NAME = "crl_shield_calibrate"
CHORES = 0.1
"""Wall-clock seconds between looks at the emergency stop and the guard."""
PATIENCE = 30.0
"""The longest wait for the base to be discovered, or for a simulator's clock, in wall-clock s."""
LAST_STOPS = 15
"""How often the stop at the end is repeated, at most, until it is acknowledged."""
OUTLETS = {
    "geometry_msgs/msg/TwistStamped": (True, False),
    "geometry_msgs/msg/Twist": (False, False),
    "ackermann_msgs/msg/AckermannDriveStamped": (True, True),
}
"""What a base may listen for, and the arguments of `common.command_type`."""
READINGS = "odometry", "scan", "rays", "range"


class RealRobot(ExitStack):
    """It sends the type of command that the base listens for, and follows `/clock` if there is one.

    An emergency stop raises `ShieldError`. If this process dies, its guard stops the robot.

    Args:
        shield: is told what TF and the footprint topic say. Readings are returned by `run`.
    """

    def __init__(self, shield: Shield, namespace: str = "/") -> None:
        super().__init__()
        self._shield, self._profile, self._namespace = shield, shield.profile, namespace
        self._readings: list[object] = []
        self._guard: Guard | None = None

    def __enter__(self) -> "RealRobot":
        with ExitStack() as on_failure:
            on_failure.callback(self.close)
            self._start()
            self._connect()
            on_failure.pop_all()
        return self

    def _start(self) -> None:
        rclpy.init(args=[], signal_handler_options=SignalHandlerOptions.NO)
        self.callback(rclpy.shutdown)
        try:
            self._node = node = Node(NAME, namespace=self._namespace)
        except InvalidNamespaceException as error:
            raise InputError(str(error)) from error
        self.callback(node.destroy_node)
        self._executor = SingleThreadedExecutor()
        self._executor.add_node(node)
        self._stop = EmergencyStop(node, None, lambda: None)
        node.create_timer(CHORES, self._chores, clock=Clock(clock_type=ClockType.STEADY_TIME))

    def _chores(self) -> None:
        self._stop.look()
        if self._guard:
            self._guard.look()

    def _connect(self) -> None:
        node, profile = self._node, self._profile
        topic, odom = map(node.resolve_topic_name, (profile.topics.cmd_vel, profile.topics.odom))
        self._spin_until(lambda: self._outlets(topic), f"no base listens for commands on {topic}")
        self._spin_until(lambda: node.count_publishers(odom), f"nobody publishes {odom}")
        discovery = ShieldParameters().discovery_time
        self._spin_until(lambda: self._stop.known(discovery), "the emergency stop is not known")
        self._refuse_a_running_shield(topic)
        if node.count_publishers("/clock"):
            node.set_parameters([Parameter("use_sim_time", value=True)])
            self._spin_until(lambda: self.time, "/clock is not running")

        outlet = self._outlets(topic)[0]
        self._message = common.command_type(*outlet, profile)()
        self._output = common.publisher(node, type(self._message), topic, common.SEND)
        self._guard = guard = Guard(node, topic, outlet, profile.shield.period)
        self.callback(guard.close)
        self.callback(self._last_stop)
        listeners = self._output.get_subscription_count
        self._spin_until(
            lambda: listeners() and guard.stand_by(listeners()), f"the base does not hear {topic}"
        )
        self._listen_to_sensors()

    def _outlets(self, topic: str) -> list[tuple[bool, bool]]:
        types = {each.topic_type for each in self._node.get_subscriptions_info_by_topic(topic)}
        return [outlet for name, outlet in OUTLETS.items() if name in types]

    def _refuse_a_running_shield(self, topic: str) -> None:
        """Its zeros would cut the experiments short, and stops would seem shorter than they are."""
        publishers = self._node.get_publishers_info_by_topic(topic)
        names = {full_name(each.node_namespace, each.node_name) for each in publishers}
        for name in sorted(name for name in names if guard_name(name) in names):
            raise ShieldError(f"{name} also publishes {topic}: end it first")

    def _listen_to_sensors(self) -> None:
        def call(method: str, *arguments: Any) -> None:
            if method in READINGS:
                self._readings += arguments
            else:
                getattr(self._shield, method)(self.time, *arguments)

        def listen(kind: Any, topic: str, callback: Any, qos: Any) -> str:
            return str(common.subscription(self._node, kind, topic, callback, qos).topic_name)

        def on_damage(rule: DamageRule) -> Callable[[Any], None]:
            return lambda message: self._readings.extend([Damage(self.time)] * rule(message))

        self.enter_context(
            SensorTopics(self._node, self._shield, call, listen, lambda each: each, lambda: None)
        )
        for rule in map(DamageRule, self._profile.damage):
            listen(rule.message_type, rule.source.topic, on_damage(rule), common.LISTEN_TO_ALL)

    def _spin_until(
        self, holds: Callable[[], object], otherwise: str, turn: float = CHORES
    ) -> None:
        end = time.monotonic() + PATIENCE
        while not holds():
            self._executor.spin_once(timeout_sec=turn)
            if self._stop.held:
                raise ShieldError(f"emergency stop: {', '.join(self._stop.held_by())}")
            if time.monotonic() > end:
                raise ShieldError(otherwise)

    @property
    def time(self) -> float:
        return float(self._node.get_clock().now().nanoseconds * 1e-9)

    def command(self, linear: Linear, angular: float) -> None:
        assert self._guard
        steering, moving = self._profile.drive.steering, any(as_command(linear, angular))
        common.write_command(self._message, self.time, linear, angular, steering)
        if moving:
            self._guard.arm(self._message, centres=bool(steering and steering.centres))
        self._output.publish(self._message)
        if not moving:
            self._guard.disarm()

    def run(self, seconds: float) -> list[object]:
        start = self.time
        # A clock that jumps back ends the wait too.
        self._spin_until(
            lambda: not 0 <= self.time - start < 0.9 * seconds, "/clock has stopped", seconds / 4
        )
        readings, self._readings = self._readings, []
        return readings

    def _last_stop(self) -> None:
        """DDS may lose a stop, and nobody would be left to repeat it."""
        for _ in range(LAST_STOPS):
            self.command(0.0, 0.0)
            if self._output.wait_for_all_acked(Duration(seconds=CHORES)):
                break
        time.sleep(2 * CHORES)  # for a base that does not acknowledge
