"""The shield: readings and commands in, decisions out. `now` is the caller's clock, in seconds."""

import copy
import logging
import math
from collections import deque
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from crl_shield.bases.grid import Span
from crl_shield.decision import Decision, Finding, Reason
from crl_shield.messages import (
    ORIGIN,
    Cloud,
    Command,
    Linear,
    Odometry,
    Pose,
    Range,
    Rays,
    Scan,
    compose,
    relative,
    seen_from,
)
from crl_shield.robot.profile import Profile, load_profile
from crl_shield.robot.sensors import AnyMount
from crl_shield.safety.hazards import CREEP, around
from crl_shield.sensing.findings import sensor_findings
from crl_shield.sensing.marks import Bump
from crl_shield.sensing.stream import LONGEST_WAIT
from crl_shield.shield import leeway
from crl_shield.shield.barrier import TubeBarrier
from crl_shield.shield.bumper import CHATTER
from crl_shield.shield.confined import decide_confined
from crl_shield.shield.contacts import explain, within_reach
from crl_shield.shield.escape import Escape
from crl_shield.shield.gate import decide
from crl_shield.shield.in_force import InForce
from crl_shield.shield.learning import Docked, Driven, Evidence, Learner, Lesson, Passed
from crl_shield.shield.scene import Outlook, Scene, people_of
from crl_shield.shield.selector import NearestCommand, Selector
from crl_shield.shield.situation import Situation
from crl_shield.shield.state import State
from crl_shield.shield.status import Latches, Status
from crl_shield.shield.tables import Tables, load_barrier
from crl_shield.shield.warm_up import warm_up

PLACING = 0.1
"""A footprint in the odometry frame may have been placed by a pose this far off in time, s."""
STRETCH = 10.0
"""Learning is told how far the robot has driven after so many seconds at top speed."""

log = logging.getLogger(__name__)


class Shield:
    """Feed it `odometry`, `damage`, and each `scan`, `cloud` or `range`. At least once per period,
    call `filter` with a new command or `tick` without one, and send what it returns.

    Args:
        robot: a built-in name, a profile's path, or a profile.
        barrier: a barrier or its path; by default the one beside the profile, or shipped.
        learning: whether overlong stops and damage tighten the shield.
        background: leave it to another thread to call `learn`.
        damage_budget: how often the robot may run into something before it stays stopped.
        shadow: commands go to the base as they are, whatever the decisions say.
        selector: proposes what to send; by default, the nearest command that passes.
    """

    def __init__(
        self,
        robot: str | Path | Profile,
        barrier: str | Path | TubeBarrier | None = None,
        *,
        learning: bool = True,
        background: bool = False,
        damage_budget: int = 5,
        shadow: bool = False,
        selector: Selector | None = None,
    ) -> None:
        self.profile = profile = robot if isinstance(robot, Profile) else load_profile(robot)
        self._in_force = InForce(profile, load_barrier(profile, barrier))
        self._learner, self._background = Learner(self.tables, profile), background
        self.lessons: deque[Lesson] = deque()
        self._select: Selector = NearestCommand(profile.shield.steer)
        self._state = self._fresh(damage_budget, learning=False, shadow=False)
        warm_up(self)
        self._state = self._fresh(damage_budget, learning, shadow)
        self._select = selector or self._select

    def _fresh(self, budget: int, learning: bool, shadow: bool) -> State:
        radius, dead_time = self.barrier.radius, self.barrier.dead_time
        return State.fresh(self.profile, radius, dead_time, budget, learning, shadow)

    def reset(self) -> None:
        """Start afresh, keeping the barrier and its evidence, the options and an emergency stop."""
        old = self._state
        self._state = self._fresh(old.supervisor.damage_budget, old.learning, old.shadow)
        self._state.supervisor.emergency_stop = old.supervisor.emergency_stop

    def snapshot(self) -> State:
        """A copy of all that it remembers but its barrier."""
        return copy.deepcopy(self._state, {id(self.profile): self.profile})

    def restore(self, state: State) -> None:
        """Go on from a `snapshot`, which it takes over."""
        self._state = state

    # Readings

    def _clock(self, now: float) -> None:
        """Every call begins here, so the tables never change in the middle of one."""
        state = self._state
        self._take_up()
        if not state.supervisor.advance(now, moving=state.watch.command is not None):
            state.surroundings.forget_times()
            state.watch.command = None

    def pause(self, now: float) -> None:
        """The caller's clock is stuck at `now`. Nothing moves until it runs and data is fresh."""
        self._clock(now)
        self._state.supervisor.pause()

    def odometry(self, now: float, odometry: Odometry) -> None:
        self._clock(now)
        state, motion = self._state, self._state.surroundings.motion
        frame = motion.frame
        continuous = state.surroundings.odometry(now, Odometry._make(map(float, odometry)))
        if continuous is None:
            return
        state.escape.follow_odometry(frame, motion.frame)
        if not continuous:
            state.watch.command = None
        self._note(state.watch.measured(motion))
        if (driven := motion.travelled - state.reckoned) > STRETCH * self.profile.limits.linear:
            state.reckoned = motion.travelled
            self._note(Driven(driven))
        self._look(now)
        if not self._background:
            self.learn()

    def scan(self, now: float, scan: Scan) -> None:
        self._clock(now)
        self._state.surroundings.receive(now, scan)
        self._look(now)

    def cloud(self, now: float, cloud: Cloud) -> None:
        self.rays(now, self.reduce(now, cloud))

    def reduce(self, now: float, cloud: Cloud) -> Rays:
        """The first half of `cloud`. It changes nothing, so a journal needs only its result."""
        return self._state.surroundings.reduce(cloud)

    def rays(self, now: float, rays: Rays) -> None:
        self._clock(now)
        self._state.surroundings.receive(now, rays)
        self._look(now)

    def range(self, now: float, reading: Range) -> None:
        self._clock(now)
        self._state.surroundings.receive(now, reading)
        self._look(now)

    def _look(self, now: float) -> None:
        state = self._state
        if not state.surroundings.look(now, self.tables.extent):
            return
        if state.leeway.granted:
            tables, margin = self.tables, self.profile.shield.margin
            if not leeway.cramped(tables.barrier, tables.solid, self._state.hits(now), margin):
                state.leeway = leeway.Leeway()
                self._change_footprint(now)
        self._gather(now)
        if self.evidence.contacts and len(hits := within_reach(self._state.hits(now), self.tables)):
            bumper = state.supervisor.bumper  # a load that is pressed against a wall may give way
            self._note(Passed(hits) if now > bumper.last + CHATTER else None)

    def _gather(self, now: float) -> None:
        state, around, tables = self._state, self._state.surroundings, self.tables
        if not around.motion.history:
            return
        if around.marks.marks:
            pose, body = around.motion.pose(now), tables.sweeps.parts.max(axis=0).astype(float)
            if docking := around.marks.watch_bump(now, pose, body, around.motion.resting):
                state.supervisor.forgive(docking.speed > CREEP)
                self._note(Docked(docking.time))
            if (bumper := state.supervisor.bumper).long:
                around.marks.felt(pose, bumper.pressed(now))
            horizon = tables.extent.reach + self.profile.limits.speed * 2 * LONGEST_WAIT
            around.marks.follow(pose, body, around.seen, horizon)
        state.hazards = state.escape.hazards(now, around, tables.sweeps.parts)

    def localise(self, now: float, odometry_frame: Pose) -> None:
        """The odometry frame has this pose (x, y, yaw) on the map: TF's map → odom.

        Call it a few times a second. Marks then stay on the map when odometry drifts or is reset.
        """
        self._clock(now)
        around, (x, y, yaw) = self._state.surroundings, map(float, odometry_frame)
        if around.motion.history and math.isfinite(x + y + yaw):
            around.marks.localise(compose(around.motion.frame, relative((x, y, yaw), ORIGIN)))
            self._gather(now)

    def mount(self, now: float, sensor: int, mount: AnyMount, frame: str) -> None:
        """TF says where one of `profile.sensors` sits, and its frame. It overrides the profile."""
        self._clock(now)
        self._state.surroundings.mount(sensor, mount, frame)

    def footprint(
        self,
        now: float,
        corners: Sequence[Sequence[float]] | np.ndarray,
        placed_at: float | None = None,
    ) -> None:
        """From now on the robot also covers this polygon. With no corners, it is its body again.

        The corners (x, y) are in the base frame or, given the stamp that they were `placed_at`, in
        the odometry frame. One that cannot be used stops the robot until a good one comes.
        """
        self._clock(now)
        state, points, blur = self._state, np.array(corners, float), 0.0
        motion = state.surroundings.motion
        if placed_at is not None and points.size and np.isfinite(points).all():
            if not motion.history:
                return  # nothing moves without odometry, and it will be sent again
            time = state.surroundings.odometry_stream.our_time(now, placed_at)
            points = seen_from(motion.reported(time), points)
            blur = (PLACING + now - time) * motion.span().speed(float(np.hypot(*points.T).max()))
        state.load.take(points, blur, self.tables.solid[0])
        if state.load.parts is not self.tables.load:
            self._take_up()
            state.surroundings.carry(now, self.tables.extent)
            state.escape.scans.clear()
            self._gather(now)

    def allow_contact(self, now: float, allowed: bool) -> None:
        """For 30 s, let the robot touch still things and enter unseen space below 0.1 m/s."""
        self._clock(now)
        self._state.supervisor.allow_contact(allowed)

    def damage(self, now: float) -> None:
        """The damage signal is on."""
        self._clock(now)
        state, radius = self._state, self.tables.radius
        supervisor, motion, watch = state.supervisor, state.surroundings.motion, state.watch
        command, speed = state.doing(now, radius)
        if not supervisor.bumper.signal(now, command, radius, motion.travelled):
            return
        braking, watch.command = watch.so_far(motion.radius), None
        if self.contact_allowed(now) and motion.creeps(radius):
            return
        supervisor.damage(counts=speed > CREEP)
        if command and state.learning and not (state.shadow or state.surroundings.fault(now)):
            self._note(braking)
            self._mark(now, command, speed)
            if not self._background:
                self.learn()

    def _mark(self, now: float, command: Command, speed: float) -> None:
        around, tables = self._state.surroundings, self.tables
        contact = explain(self._state.hits(now), command, tables, self.profile.shield.margin)
        beside = np.array(contact.spots if contact else ()).reshape(-1, 2)
        bump, body = Bump(now, around.motion.pose(now), speed), tables.sweeps.parts.max(axis=0)
        if around.marks.add(bump, command, body.astype(float), beside) and contact:
            self._note(contact._replace(time=now))
        self._gather(now)

    # Learning

    @property
    def tables(self) -> Tables:
        return self._in_force.tables

    @property
    def barrier(self) -> TubeBarrier:
        """The one in force: what is `kept`, and the caution that the `evidence` calls for."""
        return self._in_force.learned.barrier

    @property
    def kept(self) -> TubeBarrier:
        return self._learner.kept

    @property
    def evidence(self) -> Evidence:
        return self._learner.evidence

    def use(self, barrier: TubeBarrier, evidence: Evidence | None = None) -> None:
        """Switch barriers. In the background, the next call takes it up."""
        self._learner.kept, self._learner.evidence = barrier, evidence or Evidence()
        self._state.surroundings.motion.dead_time = self._state.watch.dead_time = barrier.dead_time
        self._compile()

    def _compile(self) -> None:
        self._in_force.prepare(self._learner.barrier())
        if not self._background:
            self._take_up()

    def _take_up(self) -> None:
        self._in_force.take_up(self._state.load.parts, self._state.leeway.granted)

    def _change_footprint(self, now: float) -> None:
        """An escape's clearances were measured from the footprint before."""
        self._take_up()
        self._state.escape = Escape()
        self._gather(now)

    def _note(self, lesson: Lesson | None) -> None:
        if lesson and self._state.learning and not self._state.shadow:
            self.lessons.append(lesson)

    def learn(self) -> None:
        """Work through `lessons`."""
        while self.lessons:
            if self._learner.take(self.lessons.popleft(), self._in_force.learned):
                self._compile()

    # Decisions

    def filter(self, now: float, linear: Linear, angular: float) -> Decision:
        """Decide on a new command. A safe one comes back bit for bit.

        For a holonomic base, `linear` is the pair (vx, vy), here and in the decision.
        """
        self._clock(now)
        try:
            command = self.tables.base.command(linear, angular)
        except (LookupError, TypeError, ValueError):
            command = math.nan, math.nan
        self._state.supervisor.commanded(command, self.profile.shield.command_timeout)
        return self._decide(now, command)

    def tick(self, now: float) -> Decision | None:
        """Decide again without a new command. None once there is nothing left to say."""
        self._clock(now)
        supervisor = self._state.supervisor
        if (
            supervisor.command
            and now <= supervisor.commanded_at + self.profile.shield.command_timeout
        ):
            return self._decide(now, supervisor.command)
        self._state.surroundings.stuck = False
        reason = supervisor.without_command()
        return self.stop(now, reason) if reason else None

    def stop(self, now: float, reason: Reason) -> Decision:
        """Record that a stop is sent."""
        if not self._state.shadow:
            self.sent(now, 0.0, 0.0)
        return Decision.of(self.tables.base.brake, reason)

    def sent(
        self, now: float, v: float, w: float, u: float = 0.0, *, span: Span | None = None
    ) -> None:
        """Record what goes to the base. `filter` does, but a log's commands bypass it."""
        motion, watch = self._state.surroundings.motion, self._state.watch
        if not (v or w or u):
            watch.braked(now)
        elif motion.history:
            if watch.braking(now):
                self._note(watch.so_far(motion.radius))
            watch.sent(now, (v, w, u), (span or motion.span()).including(v, w, u), motion)
        motion.sent(now, v, w, u)

    def fault(self, now: float) -> Reason | None:
        """Why the robot may not move at all, if so."""
        state = self._state
        bad_load = Reason.INVALID_FOOTPRINT if state.load.error else None
        return state.supervisor.fault(now) or state.surroundings.fault(now) or bad_load

    def _decide(self, now: float, command: Command) -> Decision:
        try:
            if not all(map(math.isfinite, command)):
                return self.stop(now, Reason.INVALID_COMMAND)
            self._state.surroundings.stuck &= any(command)  # letting go allows another try
            fault = self.fault(now)
            decision = self.stop(now, fault) if fault else self._choose(now, command)
            if self._state.shadow:
                self._state.surroundings.motion.sent(now, *command[: len(self.tables.base.brake)])
            return decision
        except Exception:
            log.exception("the shield failed, and stops the robot")
            return self.stop(now, Reason.INTERNAL_ERROR)

    def _choose(self, now: float, asked: Command) -> Decision:
        state, situation, allowed = self._state, self.situation(now), self.contact_allowed(now)
        pressed = state.supervisor.bumper.pressed(now)
        if any(asked) and (pressed or state.leeway.granted):
            decision = decide_confined(state, situation, asked, self._select, allowed)
        else:
            decision = decide(situation, asked, self._select, allowed)
        if not state.shadow:
            self.sent(now, *decision.command, span=situation.span)
            self._watch_for_traps(now, situation, asked, decision)
        return decision

    def _watch_for_traps(
        self, now: float, situation: Situation, asked: Command, decision: Decision
    ) -> None:
        """Nothing that has been learned may hold the robot up for good."""
        state, around = self._state, self._state.surroundings
        seconds, state.decided = min(now - state.decided, self.profile.shield.hold), now
        if (
            around.marks.marks
            and decision.command != asked
            and decision.reason is not Reason.LIMITED
        ):
            around.marks.held_up(around.motion.pose(now), self.tables.radius, max(seconds, 0.0))
        if any(decision.command) or not any(asked):
            state.leeway.wedged_since = math.inf
        elif not state.leeway.granted and leeway.costs_room(self.tables.barrier):
            state.leeway.refused(now, situation, self._state.hits(now))
            if state.leeway.granted:
                self._change_footprint(now)

    def situation(self, now: float) -> Situation:
        """What a decision would rest on now. It needs odometry."""
        return self._state.situation(now, self.tables)

    # For operators and displays

    @property
    def latches(self) -> Latches:
        """What outlasts a restart, and what an operator can change."""
        return Latches.of(self._state)

    def latch(self, latches: Latches) -> None:
        """Change them. A command from before a stop does not come back to life."""
        latches.put_into(self._state)
        self._gather(self._state.supervisor.now)

    @property
    def steering(self) -> float:
        """For a car, the steering angle to send with the last decision, rad. A stop keeps it."""
        servo, steering = self._state.surroundings.motion.servo, self.profile.drive.steering
        return steering.angle_for(servo.target or 0.0) if servo and steering else 0.0

    def contact_allowed(self, now: float) -> bool:
        return now < self._state.supervisor.contact_until

    def forget_command(self) -> None:
        """Keep the last command from coming back to life when a stop is lifted."""
        self._state.supervisor.commanded_at = -math.inf

    def status(self) -> Status:
        return Status.of(self._state)

    def scene(self, now: float, command: Command = (0.0, 0.0)) -> Scene | None:
        """What the shield sees, and what a stop after `command` needs. None without odometry."""
        motion = self._state.surroundings.motion
        return (
            Scene.of(self.situation(now), motion.reported(now), command) if motion.history else None
        )

    def outlook(self, now: float) -> Outlook:
        """Where the robot is, and all that its sensors show. It needs odometry."""
        return Outlook.of(self._state.surroundings, now)

    def people(self, now: float) -> np.ndarray:
        """The tracked movers, as `Scene.people`."""
        among, motion = self._state.surroundings.among, self._state.surroundings.motion
        if not motion.history:
            return people_of(among[:0])
        return people_of(around(among, *motion.pose(now), float(now), 0.0))

    def findings(self) -> list[Finding]:
        """What is wrong with the sensors or the footprint, each with what settles it."""
        supervisor = self._state.supervisor
        found = sensor_findings(self._state.surroundings) + supervisor.bumper.findings(
            supervisor.now
        )
        if error := self._state.load.error:
            fix = "publish a simple polygon, in the base frame or the odometry frame"
            found.append(Finding("invalid_footprint", f"the footprint is unusable: {error}", fix))
        return found
