"""The almost-sure experiments: plots for the docs, and their figures as JSON."""

import argparse
import json
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Circle, Rectangle
from problems import Arena, Corridor, Gamble

from crl_shield import ShieldWrapper, TabularBarrier
from crl_shield.assured.generative import learn_from_model
from crl_shield.assured.learners import QLearning
from crl_shield.assured.mdp import FiniteMDP
from crl_shield.barrier.tabular import OneStepBarrier

DELTA = 5
SIZE = 21 * 21 * 8, 8


def corridor(figure: Figure, seed: int, scale: float) -> dict[str, object]:
    """Steps and wall bumps until the end of the aisle is first reached."""
    results, panels = {}, figure.subplots(1, 2)
    for name in ("assured", "plain"):
        totals = []
        for run in range(round(200 * scale)):
            env = ShieldWrapper(Corridor(8), run) if name == "assured" else Corridor(8)
            agent, episodes = QLearning(env, seed * 1000 + run), []
            while not (episodes and episodes[-1].reward):
                episodes += agent.learn(1)
            totals.append(np.sum(episodes, axis=0)[[2, 1]])
        for axes, values, label in zip(
            panels, np.array(totals).T, ("steps", "wall bumps"), strict=True
        ):
            axes.hist(values + 1, np.geomspace(1, 1e6, 50), alpha=0.7, label=f"{name} Q-learning")
            axes.set(xscale="log", xlabel=f"{label} until the end is first reached", ylabel="runs")
        results[name] = dict(zip(("steps", "bumps"), np.mean(totals, axis=0).round(1), strict=True))
    panels[0].legend()
    return results


def budget(figure: Figure, seed: int, scale: float) -> dict[str, object]:
    """Total damage of Δ = 5 almost surely, beside the best policy with 5 in expectation."""
    results, episodes, rng = {}, round(10_000 * scale), np.random.default_rng(seed)
    for axes, p in zip(figure.subplots(1, 2), (1.0, 0.6), strict=True):
        agent = QLearning(ShieldWrapper(Gamble(p), seed, budget=DELTA), seed)
        agent.learn(200)
        reward, damage, _ = np.array(agent.evaluate(episodes)).T
        # Staying with probability q gives q / (1 − q) gambles on average, of which p do damage.
        gambles = rng.geometric(p / (DELTA + p), episodes) - 1
        runs = {
            "almost surely": (reward, damage),
            "in expectation": (gambles, rng.binomial(gambles, p)),
        }
        for name, (reward, damage) in runs.items():
            axes.hist(damage, np.arange(31) - 0.5, density=True, alpha=0.7, label=f"Δ = 5 {name}")
            results[f"p={p} {name}"] = {
                "mean_reward": round(reward.mean(), 2),
                "over_budget": round(np.mean(damage > DELTA), 3),
            }
        axes.set(title=f"P(damage) = {p:g}", xlabel="damage in an episode", yscale="log")
        axes.legend()
    return results


def samples_until(learner: type, model: object, order: str, safe_pairs: int, seed: int) -> int:
    """How many samples it takes until no more than `safe_pairs` are still thought safe."""
    barrier = learner(*SIZE)
    safe = barrier.safe
    return learn_from_model(
        barrier,
        model,
        10**8,
        seed=seed,
        order=order,
        until=lambda: np.count_nonzero(safe) <= safe_pairs,
    )


def sample_counts(seed: int, seeds: int) -> dict[str, object]:
    """On the grid, until B = B*. For the continuous robot, until the literal learner catches up."""
    grid, rows = Arena(snap=True), []
    for s, a in np.ndindex(SIZE):
        s_next, damage = grid.sample(s, a, None)
        rows.append((s, a, s_next or 0, damage, 1.0, s_next is None))
    mdp = FiniteMDP(*SIZE, *zip(*rows, strict=True))
    exact = int(mdp.barrier().safe.sum())
    results: dict[str, object] = {
        "lag": mdp.lag(),
        "expected_time_bound": round(mdp.expected_time_bound()),
    }
    for learner in (TabularBarrier, OneStepBarrier):
        for order in ("rounds", "uniform"):
            counts = [
                samples_until(learner, mdp.sample, order, exact, seed + i) for i in range(seeds)
            ]
            results[f"grid {learner.__name__} {order}"] = round(np.mean(counts))
    ours, model = TabularBarrier(*SIZE), Arena(snap=False).sample
    results["continuous TabularBarrier rounds"] = learn_from_model(ours, model, 200_000, seed=seed)
    literal = samples_until(OneStepBarrier, model, "uniform", int(ours.safe.sum()), seed)
    return {**results, "continuous OneStepBarrier uniform": literal}


def robot(figure: Figure, seed: int, scale: float) -> dict[str, object]:
    """Goals in 100 runs that still explore (ε = 0.1), after 10k, 20k and 50k episodes."""
    results, panels = {}, iter(figure.subplots(1, 4))
    for snap, samples in ((True, SIZE[0] * SIZE[1]), (False, 200_000)):
        barrier, env = TabularBarrier(*SIZE), Arena(snap)
        learn_from_model(barrier, env.sample, samples, seed=seed)
        doomed, kind = ~barrier.safe.any(axis=1), "grid" if snap else "continuous"
        results[f"{kind} doomed states"] = int(doomed.sum())
        for name in ("assured", "plain"):
            agent = QLearning(
                ShieldWrapper(env, seed, barrier=barrier) if name == "assured" else env, seed
            )
            axes, crashes, goals = next(panels), 0, []
            for episodes in (10_000, 10_000, 30_000):
                crashes += sum(episode.damage for episode in agent.learn(round(episodes * scale)))
                runs = [(env.track, env.arrived) for _ in range(100) if agent.evaluate(1, 0.1)]
                goals.append(sum(arrived for _, arrived in runs))
            results[f"{kind} {name}"] = {"goals": goals, "crashes_in_training": crashes}
            if name == "assured":
                headings = doomed.reshape(21, 21, 8).mean(axis=2).T
                axes.imshow(headings, "Greys", origin="lower", extent=(-0.125, 5.125) * 2, vmax=1.5)
            for track, arrived in runs:
                axes.plot(*np.array(track).T[:2], "C0" if arrived else "C3", alpha=0.25)
            axes.add_patch(Rectangle((2, 0), 1, 3, color="k"))
            axes.add_patch(Circle(env.GOAL, 0.5, color="C2", fill=False))
            axes.set(xlim=(0, 5), ylim=(0, 5), aspect=1, xticks=[], yticks=[])
            axes.set_title(f"{kind}, {name}: {goals[-1]} goals", fontsize=10)
    return {**results, "samples": sample_counts(seed, max(round(10 * scale), 1))}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, default=Path(__file__).parents[1] / "docs")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--scale", type=float, default=1, help="share of the runs and episodes")
    args = parser.parse_args()
    results = {}
    for experiment in (corridor, budget, robot):
        figure = Figure(figsize=(9, 2.8), constrained_layout=True)
        results[experiment.__name__] = experiment(figure, args.seed, args.scale)
        figure.savefig(args.output / f"{experiment.__name__}.png", dpi=90)
    print(json.dumps(results, indent=2))


if __name__ == "__main__":
    main()
