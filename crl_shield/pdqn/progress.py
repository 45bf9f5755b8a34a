"""What a training run tells of itself: a progress bar, TensorBoard logs and a learning curve."""

from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from tqdm import tqdm

from crl_shield.pdqn.streams import Outcome
from crl_shield.support.errors import require


class Episode(NamedTuple):
    step: int
    """How many steps the agent had taken in all when this episode ended."""
    reward: float
    cost: float
    """The sum of `info["cost"]`."""
    success: bool
    """Its last `info["is_success"]`."""


class Progress(ExitStack):
    def __init__(
        self,
        steps: int,
        bar: bool | None,
        log_dir: str | Path | None,
        episodes: list[Episode],
        running: dict[int, tuple[float, float]],
        scalars: Callable[[], dict[str, float]],
    ) -> None:
        super().__init__()
        self._writer = None
        if log_dir is not None:
            require("torch", "tensorboard")
            from torch.utils.tensorboard import SummaryWriter

            self._writer = self.enter_context(SummaryWriter(str(log_dir)))
        hidden = None if bar is None else not bar
        self._bar = self.enter_context(
            tqdm(total=steps, desc="P-DQN", disable=hidden, mininterval=1)
        )
        self._episodes, self._scalars = episodes, scalars
        self._sums = running

    def note(self, step: int, outcome: Outcome) -> None:
        reward, cost = self._sums.get(outcome.stream, (0.0, 0.0))
        reward, cost = reward + float(outcome.reward), cost + float(outcome.info.get("cost", 0))
        self._sums[outcome.stream] = reward, cost
        self._bar.update()
        scalars = self._scalars() if self._writer and step % 500 == 0 else {}
        if outcome.terminated or outcome.truncated:
            del self._sums[outcome.stream]
            self._episodes.append(Episode(step, reward, cost, bool(outcome.info.get("is_success"))))
            scalars |= {"episode/reward": reward, "episode/cost": cost}
            if not self._bar.disable:
                recent = [episode.reward for episode in self._episodes[-50:]]
                self._bar.set_postfix_str(f"reward {sum(recent) / len(recent):.3g}", refresh=False)
        if self._writer:
            for name, value in scalars.items():
                self._writer.add_scalar(name, value, step)
