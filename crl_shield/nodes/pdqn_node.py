"""A P-DQN policy as a node, which drives to `subgoal`. Only training online needs torch."""

import math
from typing import TYPE_CHECKING, Any

from rclpy.node import Node
from std_msgs.msg import Bool

from crl_shield.messages import Odometry, Scan, as_command
from crl_shield.navigation import task
from crl_shield.nodes import common
from crl_shield.nodes.controller import Controller
from crl_shield.robot import readers
from crl_shield.robot.profile import load_profile
from crl_shield.support.parameters import PolicyParameters
from crl_shield.support.paths import user_path

if TYPE_CHECKING:
    from crl_shield.navigation.online import OnlineLearner


class PolicyNode(Node):
    def __init__(self) -> None:
        super().__init__("pdqn_node", **common.NODE_OPTIONS)
        settings = common.declare(self, PolicyParameters)
        self._profile = profile = load_profile(settings.robot)
        self._learner: OnlineLearner | None = None
        self._acted, self._command = -math.inf, (0.0, 0.0)
        if settings.checkpoint:
            self._learn(settings)
        else:
            self._policy = task.load_policy(profile, settings.policy)
        self._controller = Controller(
            self,
            profile,
            self._steer,
            localisation=settings.localisation,
            stamped=settings.stamped_in,
            rest=self._rest,
        )

    def _learn(self, settings: PolicyParameters) -> None:
        from crl_shield.navigation.online import OnlineLearner

        profile, checkpoint = self._profile, user_path(settings.checkpoint)
        start = task.find_policy(profile, settings.policy)
        self._learner = learner = OnlineLearner(profile, checkpoint, start, settings.seed)

        def on_output(message: Any) -> None:
            if math.isfinite(self._acted):
                v, w, *_ = as_command(*readers.read_command(message))
                learner.sent.append((v, w))

        def on_damage(message: Bool) -> None:
            learner.damaged |= message.data

        output = common.twist_type(settings.stamped_out)
        common.subscription(self, output, profile.topics.cmd_vel, on_output, common.LISTEN_TO_ALL)
        common.subscription(self, Bool, "damage", on_damage, common.LISTEN_TO_ALL)

    def _steer(self, goal: complex, odometry: Odometry, scans: list[Scan]) -> tuple[float, float]:
        now, profile = self._controller.now, self._profile
        self._latest = odometry, scans
        if not self._learner:
            return task.steering(profile, self._policy)(goal, odometry, scans)
        if not 0 <= now - self._acted < task.PERIOD - profile.shield.period / 2:
            self._acted = now
            self._command = task.command(profile, self._learner.act(goal, odometry, scans))
        return self._command

    def _rest(self) -> None:
        self._acted = -math.inf
        if self._learner:
            self._learner.close_step(*self._latest, None)

    def finish(self) -> None:
        self._controller.stop()
        if self._learner:
            self._learner.close()


def main() -> int:
    return common.run(PolicyNode, PolicyNode.finish)


if __name__ == "__main__":
    raise SystemExit(main())
