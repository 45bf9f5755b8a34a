"""P-DQN's update, with the multi-pass Q-network of Bester, James and Konidaris (arXiv 1905.04388).

    y    = Σᵢ γⁱ rᵢ + γⁿ max over allowed k of Q(s′, k, x_k(s′; θ⁻); ω⁻)
    ℓ(ω) = ½ (Q(s, k, x_k; ω) − y)²
    ℓ(θ) = −Σ_k Q(s, k, x_k(s; θ); ω)

Both are means over the batch. With several Q-networks, y takes the lowest for each k, each is
fitted to y, and ℓ(θ) uses the first. Tensors are (features, batch).

The slope of ℓ(θ) climbs only the nearest hill of Q. So where Q prefers the replayed parameters by
A > 0, and they lie Δ away, `leaps` times the secant's slope A Δ / (|Δ|² + NEARBY) is added to it.
"""

import numpy as np

from crl_shield.neural.actions import Actions
from crl_shield.neural.network import Network, Tensor, find_device, torch
from crl_shield.neural.observations import Observations
from crl_shield.pdqn.policy import layer_sizes, passes
from crl_shield.pdqn.replay import Replay
from crl_shield.pdqn.settings import PDQNSettings

NEARBY = 0.05


class Learner:
    def __init__(
        self,
        observations: Observations,
        actions: Actions,
        settings: PDQNSettings,
        rng: np.random.Generator,
    ) -> None:
        self._observations, self._settings, self._rng = observations, settings, rng
        self.device = device = find_device(settings.device)
        actor, critic = layer_sizes(observations, actions, settings.hidden)
        self.actor = Network(actor, 1, rng, device)
        self.critic = Network(critic, settings.critics, rng, device)
        self.reward_gain = 1.0
        self._s, self._n = observations.size, actions.n
        sees = passes(actions, settings.multi_pass)
        self._sees = np.hstack([np.ones((len(sees), self._s), "f"), sees])
        """For each pass, the inputs that are not set to 0."""
        self._passes = torch.from_numpy(self._sees.T[:, :, None].copy()).to(device)
        self._owns = torch.from_numpy(actions.owns.T.copy()).to(device)
        heads = torch.eye(self._n) if settings.multi_pass else torch.ones(self._n, 1)
        self._heads = (
            (heads / -settings.batch).repeat_interleave(settings.batch, 1)[None].to(device)
        )
        """The slope of ℓ(θ) in the outputs of all passes."""
        self._errors = self._values = torch.zeros(1, 1, 1)

    def losses(self) -> tuple[float, float]:
        """ℓ(ω) of the first Q-network and ℓ(θ), as last computed, in scaled rewards."""
        return float(self._errors[0].square().mean() / 2), -float(self._values[0].sum(0).mean())

    @torch.inference_mode()
    def update(self, replay: Replay, bonus: float = 0.0) -> None:
        """`bonus` is added to the value of every state that has a future."""
        settings, rows = self._settings, replay.rows
        batch = self.prepare(replay, rows[self._rng.integers(len(rows), size=settings.batch)])
        batch[replay.allowed] += bonus
        slower = 1 / (1 + self.critic.steps / settings.settling)
        taken = self.critic_gradient(replay, batch)
        if (self.critic.steps + 1) % settings.actor_every == 0 and len(self._passes) > self._s:
            self.actor_gradient(replay, batch, taken)
            follow = min(1, settings.tau * settings.actor_every)
            self.actor.descend(settings.actor_rate * slower, follow)
        self.critic.descend(settings.critic_rate * slower, settings.tau)

    def prepare(self, replay: Replay, rows: np.ndarray) -> Tensor:
        """Standardise a copy of some rows, and leave each only the parameters that its Q sees."""
        for part in (replay.s, replay.s_next):
            rows[:, part] = self._observations.standardise(rows[:, part])
        if self._settings.multi_pass:
            rows[:, replay.sx] *= self._sees[rows[:, -3].astype(int)]
        rows[:, replay.allowed] = np.where(rows[:, replay.allowed], 0, -np.inf)
        rows[:, -2] *= self.reward_gain
        return torch.from_numpy(np.ascontiguousarray(rows.T)).to(self.device)

    def _all_choices(
        self, layers: list[tuple[Tensor, Tensor]], s: Tensor, x: Tensor
    ) -> tuple[list[Tensor], Tensor]:
        """All passes in one batch: the run, and Q as (networks, choices, batch)."""
        run = Network.run(layers, (torch.cat((s, x))[:, None] * self._passes).flatten(1))
        q = run[-1]
        if self._settings.multi_pass:
            q = q.view(len(q), self._n, self._n, -1).diagonal(dim1=1, dim2=2).mT
        return run, q

    def critic_gradient(self, replay: Replay, batch: Tensor) -> Tensor:
        """Returns the first network's Q(s, k, x_k)."""
        s_next, (k, reward, discount) = batch[replay.s_next], batch[-3:]
        x = Network.run(self.actor.targets, s_next)[-1][0]
        if self._settings.smoothing:
            noise = torch.from_numpy(self._rng.standard_normal(x.shape, np.float32))
            x.add_(noise.to(self.device), alpha=self._settings.smoothing)
        q = self._all_choices(self.critic.targets, s_next, x.clamp_(-1, 1))[1]
        y = torch.addcmul(reward, discount, q.amin(0).add_(batch[replay.allowed]).amax(0))

        run = Network.run(self.critic.online, batch[replay.sx])
        heads = k.long().expand(len(q), 1, -1)
        taken = run[-1].gather(1, heads)
        self._errors = taken - y
        self.critic.backward(run, run[-1].zero_().scatter_(1, heads, self._errors / len(y)))
        return taken[0]

    def actor_gradient(self, replay: Replay, batch: Tensor, taken: Tensor) -> None:
        """With inverted gradients: a push fades towards a bound, and turns round beyond it."""
        actor = Network.run(self.actor.online, batch[replay.s])
        x, bounded = actor[-1][0], actor[-1][0].clamp(-1, 1)
        run, self._values = self._all_choices(self.critic.first, batch[replay.s], bounded)
        slope = self.critic.input_slope(run, self._heads, self._s)
        slope = (slope.view(len(x), -1, x.shape[1]) * self._passes[self._s :]).sum(1)
        if self._settings.leaps:
            k = batch[-3].long()
            better = (taken - self._values[0].gather(0, k[None])).relu_()
            away = bounded.sub_(batch[replay.x]).mul_(self._owns.index_select(1, k))
            better /= away.square().sum(0).add_(NEARBY)
            slope.addcmul_(away, better, value=self._settings.leaps / len(k))
        self.actor.backward(actor, torch.addcmul(slope, slope.abs(), x).mul_(0.5)[None])
