"""Training P-DQN while it drives. The control path only acts; a thread learns and saves."""

import logging
import queue
import threading
import time
from pathlib import Path
from typing import Any

from crl_shield.messages import Odometry, Scan, compose, relative
from crl_shield.navigation import task
from crl_shield.navigation.steering import ARRIVED
from crl_shield.neural.network import small_batches
from crl_shield.pdqn.agent import PDQN, Attempt
from crl_shield.pdqn.streams import Outcome, Seen, gymnasium
from crl_shield.robot.profile import Profile
from crl_shield.support.errors import InputError

SAVE_PERIOD = 60.0
FINE_TUNING = {"exploration": 1, "epsilon": 0.05, "critic_rate": 2e-4, "actor_rate": 3e-5}
"""For a policy that already drives."""

log = logging.getLogger(__name__)


class _Robot(gymnasium.Env[Any, Any]):
    """Only the spaces: its steps arrive over topics."""

    observation_space, action_space = task.spaces()


class OnlineLearner:
    """Goes on from `checkpoint` if it exists, else from `policy`, else from nothing."""

    def __init__(self, profile: Profile, checkpoint: Path, policy: Path | None, seed: int) -> None:
        self._profile, self._checkpoint = profile, checkpoint
        if start := checkpoint if checkpoint.exists() else policy:
            task.load_policy(profile, start)
            fresh = {} if start == checkpoint else {**task.SETTINGS, **FINE_TUNING}
            self.agent = PDQN.load(start, **fresh)
        else:
            self.agent = PDQN(_Robot(), seed, **task.SETTINGS)
            self.agent.policy.about = task.about(profile)
        try:
            self.agent.save(checkpoint)
        except OSError as error:
            raise InputError(f"checkpoint: {checkpoint}: {error.strerror}") from error
        self.sent: list[tuple[float, float]] = []
        """What the shield has sent since the last action. The caller appends to it."""
        self.damaged = False
        """The caller sets this."""
        self._open: tuple[Attempt, Any, complex, tuple[float, float, float]] | None = None
        self._unbroken = False
        self._lessons: queue.SimpleQueue[tuple[Attempt, Outcome] | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._work, name="learning", daemon=True)
        self._thread.start()

    def act(self, goal: complex, odometry: Odometry, scans: list[Scan]) -> Any:
        """Close the last step, and explore. `goal` is in the base frame."""
        self.close_step(odometry, scans, goal)
        attempt, action = self.agent.explore(
            Seen(task.observe(self._profile, goal, odometry, scans), None)
        )
        self._open = attempt, action, goal, compose(odometry[:3], (goal.real, goal.imag, 0))
        return action

    def close_step(self, odometry: Odometry, scans: list[Scan], next_goal: complex | None) -> None:
        """The step is judged by the goal that it was taken for. Another goal is another episode."""
        opened, sent, damaged, follows = self._open, self.sent, self.damaged, self._unbroken
        self._open, self.sent, self.damaged, self._unbroken = None, [], False, False
        if not (opened and sent):
            return
        profile, (attempt, action, before, place) = self._profile, opened
        goal = complex(*relative(odometry[:3], place)[:2])
        if not abs(abs(before) - abs(goal)) < 3 * task.PERIOD * profile.limits.linear:
            return  # the odometry has jumped
        outcome = Outcome(
            0,
            Seen(task.observe(profile, goal, odometry, scans), None),
            task.reward(profile, abs(before), abs(goal), damaged),
            terminated=damaged or abs(goal) <= ARRIVED,
            truncated=next_goal is None or abs(next_goal - goal) > 0.05,
            info={"executed_action": task.executed(profile, action, sent)},
        )
        self._lessons.put((attempt._replace(apart=attempt.apart or not follows), outcome))
        self._unbroken = True

    def _work(self) -> None:
        saved = time.monotonic()
        with small_batches():
            while lesson := self._lessons.get():
                self.agent.remember(*lesson)
                self.agent.catch_up()
                if time.monotonic() > saved + SAVE_PERIOD:
                    self._save()
                    saved = time.monotonic()
        self.agent.replay.cut()
        self._save()

    def _save(self) -> None:
        try:
            self.agent.save(self._checkpoint)
        except OSError as error:
            log.error("the checkpoint is not saved yet: %s", error)

    def close(self) -> None:
        self._lessons.put(None)
        self._thread.join()
