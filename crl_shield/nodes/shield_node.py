"""The shield as a lifecycle node."""

import gc
import math
import time
import traceback
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rclpy.clock import Clock, ClockType
from rclpy.duration import Duration
from rclpy.lifecycle import LifecycleNode, TransitionCallbackReturn
from std_srvs.srv import SetBool

from crl_shield.calibration.folder import default_folder
from crl_shield.decision import Decision, Reason
from crl_shield.messages import Linear, as_command
from crl_shield.nodes import common
from crl_shield.nodes.common import LISTEN, LISTEN_TO_ALL, SEND
from crl_shield.nodes.damage import DamageRule
from crl_shield.nodes.emergency_stop import EmergencyStop
from crl_shield.nodes.guard import Guard
from crl_shield.nodes.journal_topic import JournalTopic
from crl_shield.nodes.learning_thread import LearningThread
from crl_shield.nodes.reporting import Reporter
from crl_shield.nodes.sensor_topics import SensorTopics
from crl_shield.nodes.wiring import Link, type_name
from crl_shield.robot import readers
from crl_shield.robot.profile import load_profile
from crl_shield.support.errors import ShieldError
from crl_shield.support.parameters import ShieldParameters
from crl_shield.support.paths import user_path

if TYPE_CHECKING:
    from crl_shield.calibration.store import Store

CHORES = 0.1
"""Wall-clock seconds between the checks that must go on when ROS time stands still."""
LAST_STOPS = 15
"""How often the stop at shutdown is repeated, at most, until it is acknowledged."""
NO_COMMAND = (math.nan, math.nan)
OF_THE_COMMAND = (
    Reason.INVALID_COMMAND,
    Reason.COMMAND_TIMEOUT,
    Reason.BUMPER_HELD,
    Reason.INTERNAL_ERROR,
)
"""The faults that only a decision can tell of. `Shield.fault` knows whether any other lasts."""


class ShieldNode(LifecycleNode):
    def __init__(self) -> None:
        super().__init__("shield_node", **common.NODE_OPTIONS)
        self._settings = settings = common.declare(self, ShieldParameters)
        self._profile = load_profile(settings.robot)
        self._steering = self._profile.drive.steering
        self._inlet = common.command_type(settings.stamped_in, settings.ackermann_in, self._profile)
        outlet = settings.stamped_out, settings.ackermann_out
        self._twist = common.command_type(*outlet, self._profile)()
        self._output = common.publisher(self, type(self._twist), self._profile.topics.cmd_vel, SEND)
        self._reporter = Reporter(self)
        self._configured = ExitStack()
        self._active, self._activated = False, 0.0
        self._failure = ""
        self._asked: tuple[Linear, float] = NO_COMMAND
        self._listeners = self._beats = 0
        self._clock_seen, self._clock_moved = math.nan, 0.0
        self._reported: Reason | None = None
        self._folder = self._learned_folder()
        self._stop = EmergencyStop(self, self._folder, self._guarded(self._on_emergency_stop))
        self._guard: Guard | None = None
        self._halt(Reason.STARTING)
        period = self._profile.shield.period
        if not settings.shadow:
            self._guard = Guard(self, self._output.topic_name, outlet, period)
        self._steady = Clock(clock_type=ClockType.STEADY_TIME)
        self.create_timer(CHORES, self._chores, clock=self._steady)
        self._loader = ThreadPoolExecutor(1)
        self._loading: Future[Store] | None = None
        if settings.autostart:
            self._loading = self._loader.submit(self._load)
            self._autostart = self.create_timer(period, self._start_when_ready, clock=self._steady)

    def _learned_folder(self) -> Path | None:
        if not self._settings.persist:
            return None
        given = self._settings.learned_dir
        if given:
            return user_path(given)
        return default_folder(self._profile, self.get_namespace(), self._settings.barrier)

    def _start_when_ready(self) -> None:
        """The node spins while it loads, so that it hears an emergency stop from the first."""
        self._halt(Reason.STARTING)
        if not self._loading:  # a lifecycle manager came first
            self._autostart.cancel()
        elif self._ready(self._loading):
            self._autostart.cancel()
            if self.trigger_configure() != TransitionCallbackReturn.SUCCESS:
                raise ShieldError(self._failure)
            self.trigger_activate()

    def _ready(self, loading: "Future[Store]") -> bool:
        """To be configured: loaded, guarded, and sure of the emergency stop. Or loading failed."""
        if not loading.done() or loading.exception():
            return loading.done()
        known = self._stop.known(self._settings.discovery_time)
        listeners = self._output.get_subscription_count()
        return known and (not self._guard or self._guard.stand_by(listeners))

    def _now(self) -> float:
        return float(self.get_clock().now().nanoseconds * 1e-9)

    def on_configure(self, _: Any) -> Any:
        try:
            self._rules = [DamageRule(source) for source in self._profile.damage]
            loading, self._loading = self._loading or self._loader.submit(self._load), None
            while not self._ready(loading):
                self._halt(Reason.STARTING)  # that takes a while; the base must not coast
                time.sleep(self._profile.shield.period)
                self._look_after_stops()
            self._stop.catch_up()
            self._store = loading.result()
            self._shield = self._store.shield
            self._journal = self._configured.enter_context(JournalTopic(self, self._store))
            self._call = self._journal.call
            self._connect()
            if self._shield.latches.emergency_stop:
                self._stop.adopt("a stop that was saved in state.json")
            gc.freeze()  # or a full collection would walk all of numba between two commands
        except Exception as error:
            self._failure = str(error) if isinstance(error, ShieldError) else traceback.format_exc()
            self.get_logger().error(f"cannot configure: {self._failure}")
            self._configured.close()
            return TransitionCallbackReturn.FAILURE
        return TransitionCallbackReturn.SUCCESS

    def _load(self) -> "Store":
        from crl_shield.calibration.store import Store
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
        return Store(shield, None if settings.shadow else self._folder)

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
        self._sensors = self._configured.enter_context(
            SensorTopics(
                self, self._shield, call, self._listen, self._guarded, self._learner.wake.set
            )
        )
        links = self._sensors.links + [
            listen("damage", rule.message_type, rule.source.topic, on_damage(rule), LISTEN_TO_ALL)
            for rule in self._rules
        ]
        command = listen("command", self._inlet, profile.topics.cmd_vel_in, self._on_command)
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
        self._active, self._activated = True, time.monotonic()
        self._latch_emergency_stop()
        self._halt(Reason.STARTING)
        self._watch_clock()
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
        if self._guard:
            self._guard.close()
        # DDS may lose the stop, and nobody would be left to repeat it.
        for _ in range(0 if self._shadowing() else LAST_STOPS):
            if self._output.wait_for_all_acked(Duration(seconds=CHORES)):
                break
            self._publish(self._now(), 0.0, 0.0)
        time.sleep(0.2)  # for the last decision, and for a base that does not acknowledge

    def _on_allow_contact(self, request: Any, response: Any) -> Any:
        self._call("allow_contact", self._now(), request.data)
        response.success = True
        response.message = "contact is allowed for 30 s" if request.data else "contact is forbidden"
        return response

    def _survey(self, _: None) -> None:
        parts = self._shield, self._sensors, self._stop, self._guard
        self._reporter.findings([found for part in parts if part for found in part.findings()])

    def _on_damage(self) -> None:
        self._call("damage", self._now())
        self._learner.wake.set()
        self._on_watchdog()

    def _on_emergency_stop(self, _: None) -> None:
        if self._active:
            self._latch_emergency_stop()
        if self._stop.held:
            self._halt(Reason.EMERGENCY_STOP)

    def _latch_emergency_stop(self) -> None:
        if (latches := self._shield.latches).emergency_stop != self._stop.held:
            self._shield.latch(latches._replace(emergency_stop=self._stop.held))
            self._journal.restate()
            self._learner.wake.set()

    def _on_command(self, message: Any) -> None:
        if not self._active:
            return
        if self._stop.behind:
            self._halt(Reason.STARTING)
            return
        now, self._asked = self._now(), readers.read_command(message, self._steering)
        if hasattr(message, "header") and hasattr(self._twist, "header"):
            self._twist.header.frame_id = message.header.frame_id
        self._journal.look()
        decision = self._call("filter", now, *self._asked)
        if self._shadowing():
            self._pass_on(now, message)
        self._send(now, decision, "command")
        self._watchdog.reset()

    def _on_watchdog(self, _: None = None) -> None:
        now = self._now()
        if self._active and (decision := self._call("tick", now)):
            self._send(now, decision)

    def _halt(self, reason: Reason) -> None:
        now, brake = self._now(), (0.0,) * len(self._profile.limits.tops)
        self._send(
            now, self._call("stop", now, reason) if self._active else Decision.of(brake, reason)
        )

    def _shadowing(self) -> bool:
        """Even in shadow mode, an emergency stop stops."""
        return self._settings.shadow and not self._stop.held

    def _send(self, now: float, decision: Decision, trigger: str = "timer") -> None:
        if not self._shadowing():
            self._publish(now, decision.linear, decision.angular)
        shield = self._shield if self._active else None
        self._reporter.decision(now, self._asked, decision, trigger, shield)
        if self._active:
            self._journal.flush()

    def _publish(self, now: float, linear: Linear, angular: float) -> None:
        moving = any(as_command(linear, angular))
        common.write_command(self._twist, now, linear, angular, self._steering)
        if self._guard and moving:
            self._guard.arm(self._twist, centres=bool(self._steering and self._steering.centres))
        self._output.publish(self._twist)
        if self._guard and not moving:
            self._guard.disarm()

    def _pass_on(self, now: float, message: Any) -> None:
        """All of it, with its own header. Only its type may have to change."""
        if self._settings.ackermann_in or self._settings.ackermann_out:
            # This also keeps the steering angle, should an emergency stop need it.
            converted = common.write_command(self._twist, now, *self._asked, self._steering)
            message = message if type(message) is type(converted) else converted
        elif not self._settings.stamped_out:
            message = getattr(message, "twist", message)
        elif not self._settings.stamped_in:
            message = type(self._twist)(twist=message)
            common.set_stamp(message.header.stamp, now)
        self._output.publish(message)

    def _look_after_stops(self) -> None:
        self._stop.look()
        if self._guard:
            self._guard.look()

    def _chores(self) -> None:
        self._look_after_stops()
        self._guarded(self._watch_clock)()
        if self._active:
            self._guarded(self._look_around)()

    def _watch_clock(self, _: None = None) -> None:
        """From the start, so that a clock that has never run is known before the first command."""
        now, wall = self._now(), time.monotonic()
        if now != self._clock_seen:
            self._clock_seen, self._clock_moved = now, wall
        elif self._active and wall > self._clock_moved + 1.5 * CHORES:
            self._call("pause", now)
            if wall < max(self._clock_moved, self._activated) + 1:
                self._halt(Reason.CLOCK_PAUSED)

    def _look_around(self, _: None) -> None:
        now, shield, reporter = self._now(), self._shield, self._reporter
        self._journal.look()
        self._journal.flush()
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
            guard_stops = self._guard.stops if self._guard else 0
            reporter.diagnostics(now, self._store, self._rules, reason, self._stop, guard_stops)
            self._reported = trouble
        if self._beats % 2:
            reporter.markers(now, shield, self._sensors.odom_frame)


def main() -> int:
    return common.run(ShieldNode, ShieldNode.finish)


if __name__ == "__main__":
    raise SystemExit(main())
