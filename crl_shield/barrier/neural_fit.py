"""Training the neural barrier.

Holding the k-th fallback for m imagined steps from s gives l₁ … l_m and s_m. With L = max lₜ,

    Q_k(s) = max(L, (1 − γ) L + γ min_j Q_j(s_m)) + DAMAGE · (the share of steps with lₜ > 0)

is the discounted safety equation (Fisac et al., 2019). It contracts, so "everything is unsafe" is
no fixed point. The last term is 0 wherever the state is safe, and elsewhere shows the quickest way
out. Holding an action makes the fallbacks differ by more than the network's error.
"""

from collections.abc import Callable

import numpy as np

from crl_shield.barrier.neural_model import DEEPEST, SAFEST, Model
from crl_shield.barrier.transitions import Transitions
from crl_shield.neural.network import Network, Tensor, small_batches, torch
from crl_shield.neural.observations import Observations

GAMMA, DAMAGE = 0.99, 0.2
BATCH, STEPS, SAMPLE, IMAGINED = 192, 120, 8000, 1500
RATE, SETTLED = 3e-3, 5e-4
"""Adam's step at first, and after many rounds, so that the learner's world stops shifting."""
DECAY = {"motion": 0.2, "damage": 0.05, "outlook": 0.0}
"""Of the weights. Away from the data, it leaves the motion linear and damage's edge straight."""
SPARSITY = 0.9
"""Shrinks the damage network's inputs, so that a few collisions show which of them matter."""
WIDEST = 2.5
"""The spread of the farthest imagined starts round the data. Most are much nearer."""
LEAST_MARGIN, MOST_MARGIN = 0.065, 0.5
CAUTION, FORGIVING = 0.006, 20_000
"""What each onset of damage adds to the margin; the steps in which that falls by 1 / e."""

Slope = Callable[[Tensor, Tensor], Tensor]
"""Of a loss in the outputs, from the outputs and the targets."""


def _huber(outputs: Tensor, targets: Tensor) -> Tensor:
    return (outputs - targets).clamp_(-0.3, 0.3)


def _logistic(outputs: Tensor, targets: Tensor) -> Tensor:
    return outputs.sigmoid() - targets


class Fitter:
    def __init__(self, model: Model, observations: Observations, seed: int | None) -> None:
        self._model = model
        self._observations = observations
        self._rng = np.random.default_rng(seed)
        self._rate = RATE
        cpu = torch.device("cpu")
        self._networks = {
            name: Network(sizes, 1, self._rng, cpu) for name, sizes in model.sizes.items()
        }
        for name, network in self._networks.items() if model.trained else ():
            network.state[:2] = torch.from_numpy(model.networks[name].weights)

    def fit(self, seen: Transitions, rounds: int) -> None:
        model, counted = self._model, self._observations.moments[0, 0]
        surprises, new = seen.onsets * model.trained, seen.fitted()
        if seen.count > 2 * counted and counted < 10_000:  # new units, to which all must adapt
            self._observations.restore(np.zeros_like(self._observations.moments))
            self._observations.adapt(seen.rows[:, seen.s_next].astype(float))
            s, s_next = (
                self._observations.standardise(seen.rows[:, part]) for part in (seen.s, seen.s_next)
            )
            model.pace[:] = np.sqrt(np.square(s_next - s).mean(axis=0)).clip(1e-3)
            rounds += 2
        damaged, near = seen.rows[:, -2] > 0, seen.near_damage()
        everything = np.arange(len(near))
        usual = everything, everything[-max(new, 2000) :], np.flatnonzero(near)
        telling = (
            np.flatnonzero(pool) for pool in (damaged, damaged & near, ~damaged, ~damaged & near)
        )
        pools = usual, tuple(pool for pool in telling if len(pool))
        with small_batches(), torch.inference_mode():
            for _ in range(rounds):
                self._rate = SETTLED + (self._rate - SETTLED) * 0.97
                moves, hits = (self._draw(seen, each) for each in pools)
                self._fit_motion(*moves)
                self._fit_damage(*hits)
                self._fit_outlook(moves[0])
        model.trained = True
        model.caution = float(
            model.caution * np.exp(-new / FORGIVING) + CAUTION * min(surprises, 3)
        )
        model.margin = min(LEAST_MARGIN + model.caution + self._error(*moves), MOST_MARGIN)

    def _draw(self, seen: Transitions, pools: tuple[np.ndarray, ...]) -> tuple[np.ndarray, ...]:
        """s, a, s′, the move, and the two flags, evenly from each pool."""
        rows = seen.rows[
            np.concatenate([self._rng.choice(pool, SAMPLE // len(pools)) for pool in pools])
        ]
        s, s_next = (
            self._observations.standardise(rows[:, part]) for part in (seen.s, seen.s_next)
        )
        return s, rows[:, seen.a], s_next, (s_next - s) / self._model.pace, rows[:, -2:]

    def _train(
        self,
        name: str,
        inputs: np.ndarray,
        targets: np.ndarray,
        slope: Slope,
        steps: int,
        shrink: Tensor | None = None,
    ) -> None:
        network = self._networks[name]
        rows = torch.from_numpy(np.hstack([inputs, targets]))
        width = inputs.shape[1]
        for step, picks in enumerate(
            torch.from_numpy(self._rng.integers(len(rows), size=(steps, BATCH)))
        ):
            batch = rows.index_select(0, picks).T.contiguous()
            rate = self._rate * (1 - step / steps)
            run = Network.run(network.online, batch[:width])
            network.backward(run, slope(run[-1], batch[width:]) / BATCH)
            network.descend(rate, 1.0)
            if shrink is not None:
                first = network.online[0][0]
                first *= (1 - rate * shrink / first.norm(dim=1, keepdim=True).add_(1e-9)).relu_()
            network.weights.mul_(1 - DECAY[name] * rate)
        self._model.networks[name].weights[:] = network.weights.numpy()

    def _fit_motion(
        self, s: np.ndarray, a: np.ndarray, _: np.ndarray, move: np.ndarray, __: np.ndarray
    ) -> None:
        both = np.hstack([s, a])
        ridge = both.T.astype(float) @ both + 1e-4 * len(s) * np.eye(both.shape[1])
        self._model.linear[:] = np.linalg.solve(ridge, both.T @ move.clip(-5, 5))
        self._train("motion", both, move - both @ self._model.linear, _huber, STEPS)

    def _fit_damage(
        self, _: np.ndarray, a: np.ndarray, s_next: np.ndarray, move: np.ndarray, flags: np.ndarray
    ) -> None:
        inputs, network = np.hstack([s_next, move, a]), self._networks["damage"]
        shrink = torch.full((inputs.shape[1],), 3 * SPARSITY)
        shrink[: s_next.shape[1]] = SPARSITY  # damage is more often a matter of where one arrives
        self._train("damage", inputs, flags, _logistic, STEPS, shrink)
        run = Network.run(network.first, torch.from_numpy(inputs.T.copy()))
        seed = torch.zeros_like(run[-1])
        seed[0, 0] = 1
        boundary = run[-1][0, 0].abs().argsort()[: len(inputs) // 10]
        self._model.steepness = max(
            float(network.input_slope(run, seed, 0)[0].norm(dim=0)[boundary].median()), 1e-3
        )

    def _imagine(self, starts: np.ndarray, hold: int) -> tuple[np.ndarray, ...]:
        """Per start and fallback: L, the share of damage, whether it has ended, and s_m."""
        model = self._model
        s = np.repeat(starts, len(model.fallbacks), axis=0)
        a = np.tile(model.fallbacks, (len(starts), 1))
        deepest = np.full(len(s), SAFEST)
        damage = np.zeros(len(s), "f")
        ended = np.zeros(len(s), bool)
        for _ in range(hold):
            s, move = model.step(s, a)
            depth, ends = model.depth(s, move, a)
            depth[ended] = SAFEST
            deepest = np.maximum(deepest, depth)
            damage = damage + (depth > 0) / np.float32(hold)
            ended = ended | ends
        return deepest, damage, ended, s

    def _fit_outlook(self, states: np.ndarray) -> None:
        model, rng = self._model, self._rng
        hold = int(np.clip(round(0.4 / np.median(model.pace)), 1, 10))
        # Around the data, and as far beyond it as the fallbacks lead: that is where Q is asked.
        starts = rng.choice(states, IMAGINED // 2)
        reach = WIDEST * rng.random((len(starts), 1), np.float32) ** 3
        starts += rng.standard_normal(starts.shape, np.float32) * reach
        first = self._imagine(starts, hold)
        further = rng.choice(first[-1], IMAGINED // 2)
        deepest, damage, ended, ends = map(
            np.concatenate, zip(first, self._imagine(further, hold), strict=True)
        )
        starts = np.vstack([starts, further])
        for _ in range(5):
            onward = (
                np.where(ended, SAFEST, model.outlook(ends).min(axis=1))
                if model.trained
                else deepest
            )
            targets = np.maximum(deepest, deepest + GAMMA * (onward - deepest)) + DAMAGE * damage
            self._train(
                "outlook",
                starts,
                targets.clip(SAFEST, DEEPEST).reshape(len(starts), -1),
                _huber,
                STEPS // 2,
            )
            model.trained = True

    def _error(
        self, s: np.ndarray, a: np.ndarray, s_next: np.ndarray, move: np.ndarray, _: np.ndarray
    ) -> float:
        """How much riskier than foreseen real steps near the boundary turn out, nearly at worst."""
        foreseen = self._model.risk(s, a)
        errors = (self._model.risk_after(s_next, move, a) - foreseen)[
            (foreseen > -0.7) & (foreseen < 0)
        ]
        return max(float(np.quantile(errors, 0.99)), 0.0) if len(errors) else 0.0
