"""Fitting the combiner's network to bags of points, with Adam and the logistic loss."""

from dataclasses import dataclass

import numpy as np

from monitor.engine.scoring.combiner import BENDS, UNITS

STEPS, STEPS_A_CHOICE, RATE = 1600, 50, 0.03
DECAY = 2e-4
BLUR, CONTEXT_BLUR = 0.22, 0.45
"""The noise added to the inputs, so that the network cannot tell its cases apart by them."""
LEAST_DIRECT = {"lof_far": 1.5}
"""So that what is far enough from all the past always pages."""
ROVING = 2.0
"""At first, a point that is not an incident's highest often stands for it, and may prove a better one."""
DOUBT = 0.5
"""How much less a bag pulls once the network is sure that its label is wrong, if it may be."""
MARGIN, BOOST = 0.7, 1.2
"""A bag whose label is certain gains weight by the second, while its odds fall short of the first."""
MOST_WANTED, MOST_CALM = 16.0, 8.0
"""The most that a bag can gain so."""
CROWD = 0.7
"""The calm bags of a certain case lose weight by this power of how many of them are mistaken."""
FORGIVEN_WEIGHT = 0.03


@dataclass
class Bags:
    inputs: np.ndarray
    """By bag, point and input."""
    wanted: np.ndarray
    weight: np.ndarray
    doubtful: np.ndarray
    """Whether its label may be wrong. If so, it pulls less once the network is sure against it."""
    group: np.ndarray
    forgiven: np.ndarray
    """So many of its group's highest bags may page."""


def odds(net, inputs):
    """The logarithm of the odds; then the units' outputs, and their slopes."""
    sums = inputs @ net["weights"] + net["biases"]
    root = np.sqrt(1 + sums * sums)
    units = np.where(BENDS, sums + BENDS * root, 2 * sums / root)
    slopes = np.where(BENDS, 1 + BENDS * sums / root, 2 / (root * root * root))
    return units @ net["outputs"] + inputs @ net["direct"] + net["bias"], units, slopes


def fit(bags: Bags, names: tuple[str, ...], rising: int, unused: list[str], seed: int) -> dict:
    """The weights, as they are saved. The first `rising` inputs get no negative one."""
    rng, used = np.random.default_rng(seed), np.float32([name not in unused for name in names])
    centre = np.median(bags.inputs[:, 0], axis=0)
    scale = bags.inputs[bags.wanted, 0].std(axis=0).clip(0.1, 1)
    inputs, rises = (bags.inputs - centre) / scale * used, np.arange(len(names)) < rising
    sparse = (rng.random((len(names), UNITS)) < 0.3) * used[:, None]
    net = {
        "weights": np.float32(np.abs(rng.normal(0, 0.15, sparse.shape)) * sparse),
        "biases": np.float32(rng.normal(-1.5, 1, UNITS) * np.where(BENDS, BENDS, 0.6)),
        "outputs": np.full(UNITS, 0.15, np.float32),
        "direct": np.float32(0.05 * rises * used),
        "bias": np.array(-2, np.float32),
    }
    blur = np.float32(np.where(rises, BLUR, CONTEXT_BLUR) * used)
    least = np.float32([LEAST_DIRECT.get(name, -np.inf) for name in names])
    least = np.where(used, least * scale, -np.inf).astype(np.float32)
    moments = {name: (np.zeros_like(value), np.zeros_like(value)) for name, value in net.items()}
    boost = np.ones(len(inputs))
    for step in range(STEPS):
        if step % STEPS_A_CHOICE == 0:
            points, wanted, weight, doubt = _hardest(
                net, inputs, bags, boost, rng, ROVING * (1 - step / STEPS)
            )
            sharp, blurs = points, blur * rng.standard_normal((2 * len(points), len(names)), np.float32)
        points = sharp + blurs[rng.integers(len(sharp)) :][: len(sharp)]
        scores, units, slopes = odds(net, points)
        error = np.float32(((1 + np.tanh(scores / 2)) / 2 - wanted) * weight)
        error *= 1 - doubt * np.abs(error / weight)
        inner = error[:, None] * net["outputs"] * slopes
        gradients = {
            "weights": points.T @ inner + DECAY * net["weights"],
            "biases": inner.sum(axis=0),
            "outputs": error @ units + DECAY * net["outputs"],
            "direct": error @ points + DECAY * net["direct"],
            "bias": error.sum(),
        }
        rate = RATE * min(1, 2 * (1 - step / STEPS))
        for name, gradient in gradients.items():
            mean, square = moments[name]
            mean += 0.1 * (gradient - mean)
            square += 0.01 * (gradient * gradient - square)
            net[name] -= rate * mean / (np.sqrt(square / (1 - 0.99 ** (step + 1))) + 1e-8)
        for part in (net["weights"][:rising], net["direct"][:rising], net["outputs"]):
            np.maximum(part, 0, out=part)
        np.maximum(net["direct"], least, out=net["direct"])
    typical = points[np.abs(odds(net, points)[0]) < 2].mean(axis=0) * scale + centre
    weights, direct = net["weights"] / scale[:, None], net["direct"] / scale
    return {
        "inputs": {
            name: {"typical": _round(typical[i]), "direct": _round(direct[i]), "weights": _round(weights[i])}
            for i, name in enumerate(names)
        },
        "biases": _round(net["biases"] - centre @ weights),
        "outputs": _round(net["outputs"]),
        "bias": _round(net["bias"] - centre @ direct),
    }


def _round(numbers):
    return (np.float64(numbers).round(3) + 0.0).tolist()


def _hardest(net, inputs, bags, boost, rng, roving):
    """Each bag's highest point. Of the calm bags that are far from paging, a sample stands for all."""
    parts = np.array_split(inputs.reshape(-1, inputs.shape[2]), len(inputs) // 50 + 1)  # each fits the cache
    scores = np.concatenate([odds(net, part)[0] for part in parts]).reshape(inputs.shape[:2])
    top, rank = scores.max(axis=1), np.empty(len(scores), int)
    order = np.lexsort((-top, bags.group))
    rank[order] = np.arange(len(top)) - np.searchsorted(bags.group[order], bags.group[order])
    forgiven = rank < bags.forgiven
    margin = np.where(forgiven, np.inf, np.where(bags.wanted, top, -top))
    mistaken, short = margin < 0, (margin < MARGIN) & ~bags.doubtful
    boost[:] = np.minimum(boost * BOOST**short, np.where(bags.wanted, MOST_WANTED, MOST_CALM))
    weight = bags.weight * boost * np.where(forgiven, FORGIVEN_WEIGHT, 1)
    # A case that the forecast cannot describe must not bend the network to itself.
    wrong = np.bincount(bags.group, mistaken)[bags.group]
    weight /= np.where(bags.wanted, 1, np.maximum(wrong, 1) ** np.where(bags.doubtful, 0.5, CROWD))
    chance = np.where(bags.wanted, 1, np.minimum(np.exp(np.clip(top + 3, -4, 0)) * np.sqrt(weight), 1))
    kept = np.flatnonzero(rng.random(len(top)) < chance)
    share = weight[kept] / chance[kept] / bags.weight[bags.wanted].sum()
    scores = scores[kept] + roving * rng.gumbel(size=(len(kept), scores.shape[1])) * bags.wanted[kept, None]
    return inputs[kept, scores.argmax(axis=1)], bags.wanted[kept], share, DOUBT * bags.doubtful[kept]
