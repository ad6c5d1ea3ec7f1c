"""Fitting the combiner's network to bags of points, with Adam and the logistic loss."""

from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from monitor.engine.scoring.combiner import BENDS, UNITS

CHOICES, STEPS_A_CHOICE, BATCH, RATE = 50, 150, 1024, 0.02
"""So many times, each bag's highest point is found anew, and so many steps are taken on samples of those."""
BLUR, CONTEXT_BLUR = 0.1, 0.2
"""The noise added to the inputs, so that the network cannot tell its cases apart by them."""
LEAST_SCALE = 0.3
LEAST_DIRECT = {"lof_far": 2.0}
"""So that what is far enough from all the past always pages."""
ROVING = 2.0
"""At first, a point that is not an incident's highest often stands for it, and may prove a better one."""
DOUBT = 0.5
"""How much less a bag pulls once the network is sure that its label is wrong, if it may be."""
MARGIN, BOOST = 1.0, 1.2
"""A bag whose label is certain gains weight by the second, while its odds fall short of the first."""
MOST_WANTED, MOST_CALM = 24.0, 16.0
"""The most that a bag can gain so."""
CROWD = 0.7
"""The calm bags of a certain case lose weight by this power of how many of them are mistaken."""
FORGIVEN_WEIGHT = 0.03


class Trust(IntEnum):
    """Unless a bag's label is certain, it pulls less once the network is sure against it."""

    CERTAIN = 0
    LIKELY = 1
    REAL = 2


class Restraint(NamedTuple):
    """Against learning a few real series by heart."""

    decay: float
    real_blur: float
    """Their points get so many times the noise."""
    caution: float
    """The logarithm of the odds is lowered by this in the end."""


@dataclass
class Bags:
    inputs: np.ndarray
    """By bag, point and input."""
    wanted: np.ndarray
    weight: np.ndarray
    trust: np.ndarray
    group: np.ndarray
    forgiven: np.ndarray
    """So many of its group's highest bags may page."""
    target: np.ndarray
    """The chance that it should page."""
    lift: np.ndarray
    """Its odds count as so much higher, so they must end up as much lower."""


def joined(parts: list[Bags]) -> Bags:
    """Each part's groups stay apart."""
    whole = Bags(**{name: np.concatenate([vars(part)[name] for part in parts]) for name in vars(parts[0])})
    whole.group += (whole.group.max() + 1) * np.arange(len(parts)).repeat([len(part.group) for part in parts])
    return whole


def odds(net, inputs):
    """The logarithm of the odds; then the units' outputs, and their slopes."""
    sums = inputs @ net["weights"] + net["biases"]
    root, level = np.sqrt(1 + sums * sums), 2 - 2 * np.abs(BENDS)
    ratio = sums / root
    units = level * ratio + BENDS * (BENDS * sums + root)
    slopes = level / (root * root * root) + BENDS * (BENDS + ratio)
    return units @ net["outputs"] + inputs @ net["direct"] + net["bias"], units, slopes


def fit(
    bags: Bags, names: tuple[str, ...], rising: int, unused: list[str], restraint: Restraint, seed: int
) -> dict:
    """The weights, as they are saved. The first `rising` inputs get no negative one."""
    rng, used = np.random.default_rng(seed), np.float32([name not in unused for name in names])
    centre = np.median(bags.inputs[:, 0], axis=0)
    scale = bags.inputs[bags.wanted, 0].std(axis=0).clip(LEAST_SCALE, 1)
    inputs, rises = (bags.inputs - centre) / scale * used, np.arange(len(names)) < rising
    sparse = (rng.random((len(names), UNITS)) < 0.3) * used[:, None]
    net = {
        "weights": np.float32(np.abs(rng.normal(0, 0.15, sparse.shape)) * sparse),
        "biases": np.float32(rng.normal(-1.5, 1, UNITS) * np.where(BENDS, BENDS, 0.6)),
        "outputs": np.full(UNITS, 5 / UNITS, np.float32),
        "direct": np.float32(0.05 * rises * used),
        "bias": np.array(-2, np.float32),
    }
    blurs = np.float32(np.where(rises, BLUR, CONTEXT_BLUR) * used * rng.normal(size=(8 * BATCH, len(names))))
    least = np.float32([LEAST_DIRECT.get(name, -np.inf) for name in names])
    least = np.where(used, least * scale, -np.inf).astype(np.float32)
    moments = {name: (np.zeros_like(value), np.zeros_like(value)) for name, value in net.items()}
    boost, scores, step = np.ones(len(inputs)), np.zeros(inputs.shape[:2], np.float32), 0
    for choice in range(CHOICES):
        left = 1 - choice / CHOICES
        near = np.flatnonzero((scores.max(axis=1) > -5) | bags.wanted | (choice % 4 == 0))
        for part in np.array_split(near, len(near) // 50 + 1):  # each fits the cache
            scores[part] = (
                odds(net, inputs[part].reshape(-1, len(names)))[0].reshape(len(part), -1)
                + bags.lift[part, None]
            )
        top = scores.max(axis=1)
        weight = _weights(bags, top, boost) / bags.weight[bags.wanted].sum()
        # The bags that are nearly or plainly wrong are drawn more often, and count for less each time.
        nearness = np.where(bags.target > 0.1, 0.1, np.exp(np.clip(top, -6, -2)))
        chance = weight * (np.abs(expit(top) - bags.target) + nearness)
        drawn = rng.choice(len(top), (STEPS_A_CHOICE, BATCH), p=chance / chance.sum())
        share = np.float32(weight / chance * chance.sum() / BATCH)
        best = (scores + ROVING * left * rng.gumbel(size=scores.shape) * bags.wanted[:, None]).argmax(axis=1)
        for batch in drawn:
            blur = np.float32(np.where(bags.trust[batch] == Trust.REAL, restraint.real_blur, 1))[:, None]
            points = inputs[batch, best[batch]] + blurs[rng.integers(7 * BATCH) :][:BATCH] * blur
            logits, units, slopes = odds(net, points)
            error = np.float32(expit(logits + bags.lift[batch]) - bags.target[batch])
            error *= share[batch] * np.float32(
                1 - DOUBT * (bags.trust[batch] != Trust.CERTAIN) * np.abs(error)
            )
            inner = error[:, None] * net["outputs"] * slopes
            gradients = {
                "weights": points.T @ inner + restraint.decay * net["weights"],
                "biases": inner.sum(axis=0),
                "outputs": error @ units + restraint.decay * net["outputs"],
                "direct": error @ points + restraint.decay * net["direct"],
                "bias": error.sum(),
            }
            step += 1
            rate = RATE * min(1, 1.5 * (1 - step / CHOICES / STEPS_A_CHOICE))
            for name, gradient in gradients.items():
                mean, square = moments[name]
                mean += 0.1 * (gradient - mean)
                square += 0.01 * (gradient * gradient - square)
                net[name] -= rate * mean / (np.sqrt(square / (1 - 0.99**step)) + 1e-8)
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
        "bias": _round(net["bias"] - centre @ direct - restraint.caution),
    }


def _round(numbers):
    return (np.float64(numbers).round(3) + 0.0).tolist()


def _weights(bags, top, boost):
    """What each bag counts for now, given the odds of its highest point."""
    rank, order = np.empty(len(top), int), np.lexsort((-top, bags.group))
    rank[order] = np.arange(len(top)) - np.searchsorted(bags.group[order], bags.group[order])
    forgiven, certain = rank < bags.forgiven, bags.trust == Trust.CERTAIN
    margin = np.where(forgiven, np.inf, np.where(bags.wanted, top, -top))
    mistaken, short = margin < 0, (margin < MARGIN) & certain
    boost[:] = np.minimum(boost * BOOST**short, np.where(bags.wanted, MOST_WANTED, MOST_CALM))
    weight = bags.weight * boost * np.where(forgiven, FORGIVEN_WEIGHT, 1)
    # A case that the forecast cannot describe must not bend the network to itself.
    wrong = np.bincount(bags.group, mistaken & (bags.target == bags.wanted))[bags.group]
    return weight / np.where(bags.wanted, 1, np.maximum(wrong, 1) ** np.where(certain, CROWD, 0.5))
