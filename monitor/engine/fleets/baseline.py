"""Where a peer usually stands against its fleet's level: a running regression, and its error."""

from typing import Annotated

import numpy as np
from numpy.typing import NDArray

from monitor.core.clock import DAY
from monitor.core.jit import kernel
from monitor.core.records import Doubles
from monitor.engine.composite.frames import FramedMember
from monitor.engine.composite.members import Subject
from monitor.engine.runtime.intake import one_count

WARM_UP_FRAMES = 20
MEMORY_TIME, MEMORY_FRAMES = DAY, 200
"""A peer's baseline is learned over the longer of these."""
SLOPE_PRIOR = 0.1
"""A peer's response to the level is known once the level has varied by about this share of itself."""
LEAST_NOISE = 0.002
"""As a share of the value. Peers that agree more closely than this agree."""
COUNT_NOISE, FLAG_NOISE, FLAG_STRAYS = 0.5, 0.1, 0.003
"""The least noise of whole numbers. Being off by one pages only for a peer that hardly ever strays."""
LEARNED_ERROR = 4.0
"""A settled peer learns no more of an error than this many times its noise, so a blip leaves no mark."""
FEW_PEERS = 6
"""So few peers show about half of the range that healthy ones may have."""
RECENT = 5
"""A peer's departure is the median over this many frames: in a large fleet some peer always blips."""


class Peer(FramedMember, Subject):
    learned: int
    mean: float
    level_mean: float
    level_variance: float
    covariance: float
    error: float
    noise: float  # the mean change in its error, which a drift cannot inflate
    departures: Annotated[Doubles, RECENT]
    judged: int
    newcomer: bool


@kernel
def fleet_level(peers: NDArray, chosen: NDArray) -> float:
    """The median of the levels that the peers imply, so that it does not jump as they come and go."""
    implied = np.empty(len(chosen))
    for i, slot in enumerate(chosen):
        peer = peers[slot]
        implied[i] = peer.value - (peer.mean - peer.level_mean if peer.learned else 0.0)
    return np.median(implied) if len(chosen) else np.nan


@kernel
def expected_at(peer: Peer, level: float) -> float:
    return peer.mean + _slope(peer)[0] * (level - peer.level_mean) if peer.learned else level


@kernel
def noise_at(peer: Peer, level: float) -> float:
    doubt = _slope(peer)[1] * abs(level - peer.level_mean) / 2
    count = one_count(peer.intake)
    grain = count * (COUNT_NOISE if peer.noise > FLAG_STRAYS * count else FLAG_NOISE)
    least = max(LEAST_NOISE * abs(peer.expected), grain, 1e-30)
    return max(peer.noise, least) + doubt


@kernel
def learn(peer: Peer, level: float) -> None:
    error = peer.value - peer.expected
    if peer.learned >= WARM_UP_FRAMES:
        bound = LEARNED_ERROR * noise_at(peer, level)
        error = min(max(error, -bound), bound)
    peer.learned += 1
    rate = 1 / min(peer.learned, max(MEMORY_FRAMES, MEMORY_TIME // max(peer.intake.step, 1)))
    own, shared = peer.expected + error - peer.mean, level - peer.level_mean
    peer.mean += rate * own
    peer.level_mean += rate * shared
    peer.level_variance = (1 - rate) * (peer.level_variance + rate * shared * shared)
    peer.covariance = (1 - rate) * (peer.covariance + rate * own * shared)
    if peer.learned > 2:  # the first error holds its whole distance from the fleet
        peer.noise += (abs(error - peer.error) - peer.noise) * max(rate, 1 / (peer.learned - 2))
    peer.error = error


@kernel
def hold_to_standard(newcomer: Peer, peers: NDArray, settled: NDArray) -> None:
    """A peer that is unlike all the settled ones from its start does not get to make that its normal."""
    lowest, highest = np.inf, -np.inf
    for slot in settled:
        usual = expected_at(peers[slot], newcomer.level_mean)
        lowest, highest = min(lowest, usual), max(highest, usual)
    room = (highest - lowest) * (1 + FEW_PEERS / len(settled))
    newcomer.mean = min(max(newcomer.mean, lowest - room), highest + room)


@kernel
def _slope(peer: Peer) -> tuple[float, float]:
    """How the peer follows the level, and the doubt in that: its gap may be a sum or may be a factor."""
    factor = peer.mean / peer.level_mean if peer.mean * peer.level_mean > 0 else 1.0
    prior = max((SLOPE_PRIOR * max(abs(peer.level_mean), abs(peer.mean))) ** 2, 1e-60)
    trust = prior / (peer.level_variance + prior)
    slope = peer.covariance / (peer.level_variance + prior) + trust * (1 + factor) / 2
    return slope, trust * abs(factor - 1) / 2
