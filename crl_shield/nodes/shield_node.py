"""The shield as a lifecycle node."""

import math
import time
import traceback
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rclpy.clock import Clock, ClockType
from rclpy.lifecycle import LifecycleNode, TransitionCallbackReturn
from std_msgs.msg import Bool
from std_srvs.srv import SetBool

from crl_shield.decision import Decision, Reason
from crl_shield.nodes import common
from crl_shield.nodes.common import LATCHED, LISTEN, LISTEN_TO_ALL, SEND
from crl_shield.nodes.damage import DamageRule
from crl_shield.nodes.journal_topic import JournalTopic
from crl_shield.nodes.learning_thread import LearningThread
from crl_shield.nodes.reporting import Reporter
from crl_shield.nodes.sensor_topics import SensorTopics
from crl_shield.nodes.wiring import Link, type_name
from crl_shield.robot import readers
from crl_shield.robot.profile import load_profile
from crl_shield.support.errors import ShieldError
from crl_shield.support.parameters import ShieldParameters

if TYPE_CHECKING:
    from crl_shield.calibration.store import Store

CHORES = 0.1
"""Wall-clock seconds between the checks that must go on when ROS time stands still."""
NO_COMMAND = (math.nan, math.nan)
OF_THE_COMMAND = (Reason.INVALID_COMMAND, Reason.COMMAND_TIMEOUT, Reason.INTERNAL_ERROR)
"""The faults that only a decision can tell of. `Shield.fault` knows whether any other lasts."""


class ShieldNode(LifecycleNode):
    def __init__(self) -> None:
        super().__init__("shield_node", **common.NODE_OPTIONS)
        self._settings = settings = common.declare(self, ShieldParameters)
        self._profile = load_profile(settings.robot)
        self._twist = common.twist_type(settings.stamped_out)()
        self._output = common.publisher(self, type(self._twist), self._profile.topics.cmd_vel, SEND)
        self._reporter = Reporter(self)
        self._configured = ExitStack()
        self._active = False
        self._failure = ""
        self._asked = NO_COMMAND
        self._listeners = self._beats = 0
        self._clock_seen, self._clock_moved = math.nan, 0.0
        self._reported: Reason | None = None
        self._halt(Reason.STARTING)
        self._steady = Clock(clock_type=ClockType.STEADY_TIME)
        self.create_timer(CHORES, self._chores, clock=self._steady)
        if settings.autostart:
            if self.trigger_configure() != TransitionCallbackReturn.SUCCESS:
                raise ShieldError(self._failure)
            self.trigger_activate()

    def _now(self) -> float:
        return float(self.get_clock().now().nanoseconds * 1e-9)

    def on_configure(self, _: Any) -> Any:
        try:
            self._rules = [DamageRule(source) for source in self._profile.damage]
            with ThreadPoolExecutor(1) as pool:  # loading takes a while; the base must not coast
                loading = pool.submit(self._load)
                while not wait([loading], self._profile.shield.period).done:
                    self._halt(Reason.STARTING)
            self._store = loading.result()
            self._shield = self._store.shield
            self._journal = self._configured.enter_context(JournalTopic(self, self._store))
            self._call = self._journal.call
            self._connect()
        except Exception as error:
            self._failure = str(error) if isinstance(error, ShieldError) else traceback.format_exc()
            self.get_logger().error(f"cannot configure: {self._failure}")
            self._configured.close()
            return TransitionCallbackReturn.FAILURE
        return TransitionCallbackReturn.SUCCESS

    def _load(self) -> "Store":
        from crl_shield.calibration.store import Store, default_folder
        from crl_shield.shield.core import Shield

        settings = self._settings
        shield = Shield(
            self._profile,
            settings.barrier,
            learning=settings.learning,
            background=True,
            damage_budget=settings.damage_budget,
            shadow=settings.shadow,
        )
        folder = Path(settings.learned_dir or default_folder(self._profile, self.get_namespace()))
        return Store(
            shield, folder.expanduser() if settings.persist and not settings.shadow else None
        )

    def _connect(self) -> None:
        profile = self._profile

        def call(method: str, *arguments: Any) -> Any:
            return self._call(method, self._now(), *arguments)

        def listen(role: str, kind: Any, topic: str, callback: Any, qos: Any = LISTEN) -> Link:
            return Link(role, self._listen(kind, topic, callback, qos), type_name(kind))

        def on_damage(rule: DamageRule) -> Callable[[Any], None]:
            return lambda message: self._on_damage() if rule(message) else None

        self._learner = LearningThread(self, self._store, self._journal.restate)
        # Sensors first: of messages that arrive together, the executor takes them in this order.
        self._sensors = SensorTopics(self, self._shield, call, self._listen, self._learner.wake.set)
        self._configured.enter_context(self._sensors.mounts)
        links = self._sensors.links + [
            listen("damage", rule.message_type, rule.source.topic, on_damage(rule), LISTEN_TO_ALL)
            for rule in self._rules
        ]
        for qos in (LISTEN_TO_ALL, LATCHED):  # the second hears what was sent before we started
            self._listen(Bool, "emergency_stop", self._on_emergency_stop, qos)
        command_type = common.twist_type(self._settings.stamped_in)
        command = listen("command", command_type, profile.topics.cmd_vel_in, self._on_command)
        output = Link("output", self._output.topic_name, type_name(type(self._twist)))
        self._reporter.wiring([command, output, *links], self._shield.barrier.dead_time)

        service = self.create_service(SetBool, "~/allow_contact", self._on_allow_contact)
        self._configured.callback(self.destroy_service, service)
        survey = self.create_timer(1.0, self._guarded(self._survey), clock=self._steady)
        self._configured.callback(self.destroy_timer, survey)

        # A timer on the system's clock would sleep through a step backwards.
        clock = self.get_clock() if self.get_parameter("use_sim_time").value else self._steady
        self._watchdog = self.create_timer(
            profile.shield.period, self._guarded(self._on_watchdog), clock=clock
        )
        self._configured.callback(self.destroy_timer, self._watchdog)
        self._configured.enter_context(self._learner)

    def _listen(self, kind: Any, topic: str, callback: Any, qos: Any) -> str:
        subscription = common.subscription(self, kind, topic, self._guarded(callback), qos)
        self._configured.callback(self.destroy_subscription, subscription)
        return str(subscription.topic_name)

    def _guarded(self, callback: Callable[..., None]) -> Callable[..., None]:
        """An error in one callback stops the robot, and does not take the node down with it."""

        def guarded(message: Any = None) -> None:
            try:
                callback(message)
            except Exception:
                self._halt(Reason.INTERNAL_ERROR)
                self.get_logger().error(traceback.format_exc(), throttle_duration_sec=5)

        return guarded

    def on_activate(self, _: Any) -> Any:
        self._active = True
        self._halt(Reason.STARTING)
        self.get_logger().info(f"shielding {self._profile.name}")
        return TransitionCallbackReturn.SUCCESS

    def on_deactivate(self, _: Any) -> Any:
        self._halt(Reason.INACTIVE)
        self._active = False
        self._shield.forget_command()
        self._journal.suspend()
        return TransitionCallbackReturn.SUCCESS

    def on_cleanup(self, _: Any) -> Any:
        self._configured.close()
        return TransitionCallbackReturn.SUCCESS

    def on_shutdown(self, _: Any) -> Any:
        self._halt(Reason.SHUTDOWN)
        self._active = False
        self._configured.close()
        return TransitionCallbackReturn.SUCCESS

    def finish(self) -> None:
        self.on_shutdown(None)
        time.sleep(0.2)  # for DDS to deliver the stop, and to repeat it if it was lost

    def _on_allow_contact(self, request: Any, response: Any) -> Any:
        self._call("allow_contact", self._now(), request.data)
        response.success = True
        response.message = "contact is allowed for 30 s" if request.data else "contact is forbidden"
        return response

    def _survey(self, _: None) -> None:
        self._reporter.findings(self._shield.findings() + self._sensors.mounts.findings())

    def _on_damage(self) -> None:
        self._call("damage", self._now())
        self._learner.wake.set()
        self._on_watchdog()

    def _on_emergency_stop(self, message: Bool) -> None:
        if (latches := self._shield.latches).emergency_stop != message.data:
            self._shield.latch(latches._replace(emergency_stop=message.data))
            self._journal.restate()
            self._learner.wake.set()
            if message.data and self._active:
                self._halt(Reason.EMERGENCY_STOP)

    def _on_command(self, message: Any) -> None:
        if not self._active:
            return
        now, self._asked = self._now(), readers.read_command(message)
        if self._settings.stamped_in and self._settings.stamped_out:
            self._twist.header.frame_id = message.header.frame_id
        self._journal.look()
        decision = self._call("filter", now, *self._asked)
        if self._shadowing():
            self._publish(now, *self._asked)
        self._send(now, decision, "command")
        self._watchdog.reset()

    def _on_watchdog(self, _: None = None) -> None:
        now = self._now()
        if self._active and (decision := self._call("tick", now)):
            self._send(now, decision)

    def _halt(self, reason: Reason) -> None:
        now = self._now()
        self._send(
            now, self._call("stop", now, reason) if self._active else Decision(0.0, 0.0, reason)
        )

    def _shadowing(self) -> bool:
        """Even in shadow mode, an emergency stop stops."""
        return self._settings.shadow and not (self._active and self._shield.latches.emergency_stop)

    def _send(self, now: float, decision: Decision, trigger: str = "timer") -> None:
        if not self._shadowing():
            self._publish(now, decision.linear, decision.angular)
        contact = self._active and self._shield.contact_allowed(now)
        self._reporter.decision(now, self._asked, decision, trigger, contact)
        if self._active:
            self._journal.flush()

    def _publish(self, now: float, linear: float, angular: float) -> None:
        self._output.publish(common.write_command(self._twist, now, linear, angular))

    def _chores(self) -> None:
        if self._active:
            self._guarded(self._look_around)()

    def _look_around(self, _: None) -> None:
        now, shield, reporter = self._now(), self._shield, self._reporter
        self._journal.look()
        self._journal.flush()
        if now != self._clock_seen:
            self._clock_seen, self._clock_moved = now, time.monotonic()
        elif (stuck := time.monotonic() - self._clock_moved) > 1.5 * CHORES:
            self._call("pause", now)
            if stuck < 1:
                self._halt(Reason.CLOCK_PAUSED)
        # A base that has only just been discovered has missed the stops so far.
        listeners = self._output.get_subscription_count()
        if listeners > self._listeners and reporter.last.reason.is_fault:
            self._halt(reporter.last.reason)
        self._listeners, self._beats = listeners, self._beats + 1

        reporter.budget(shield.latches.damage_budget - shield.latches.damage)
        last = reporter.last.reason
        passed = last.is_fault and last not in OF_THE_COMMAND  # and no command has come since
        reason = shield.fault(now) or (Reason.STARTING if passed else last)
        trouble = reason if reason.is_fault else None
        if self._beats % 10 == 0 or trouble != self._reported:
            reporter.diagnostics(now, self._store, self._rules, reason)
            self._reported = trouble
        if self._beats % 2:
            reporter.markers(now, shield, self._sensors.odom_frame)


def main() -> int:
    return common.run(ShieldNode, ShieldNode.finish)


if __name__ == "__main__":
    raise SystemExit(main())
