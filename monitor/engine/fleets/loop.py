"""A fleet's hot loop.

In each frame, each peer is expected where it usually stands against the fleet's level, by a running
regression. Sequential exception then sets aside the peers whose errors do not belong with the rest,
which gives a centre and a spread that several failing peers cannot hide in.
"""

from typing import Annotated

import numpy as np
from numpy.typing import NDArray

from monitor.core.clock import DAY
from monitor.core.counters import is_counter
from monitor.core.jit import kernel
from monitor.core.records import Doubles, dtype_of
from monitor.core.scores import Row, State
from monitor.detectors.sequential import exception_set
from monitor.engine.composite import members
from monitor.engine.composite.members import VERDICT, Feed, FramedHead, FramedMember, Subject
from monitor.engine.runtime.incidents import Change
from monitor.engine.runtime.intake import one_count, ranked
from monitor.engine.runtime.policy import excuse_for
from monitor.engine.runtime.tail import Tail, observe, update_limit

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


LEAST_PEERS = 3
PRICE = 4.0
"""Of an exception. It is low, so that a third of the fleet can be set aside together."""
LEAST_LIMIT = 4.0
YOUTH_FRAMES = 40
"""A peer's limit is doubled at this age, when its baseline is still a guess."""
LIMIT_EVERY = 16


class Fleet(FramedHead):
    tail: Tail
    compared: int


FLEET, PEER = dtype_of(Fleet), dtype_of(Peer)


@kernel
def run(heads: NDArray, peers: NDArray, feed: Feed, position: int) -> tuple[int, int]:
    head, rows = heads[0], feed[-1]
    while True:
        position, need = members.gather(head, peers, feed, position)
        if need != VERDICT:
            return position, need
        changed = _judge(head, peers, rows) | _sit_out(head, peers, rows)
        members.close_frame(head, peers)
        if head.intake.received % LIMIT_EVERY == 0:
            update_limit(head.tail, head.frame.time)
        if changed:
            return position, VERDICT


@kernel
def _judge(head: Fleet, peers: NDArray, rows: NDArray) -> bool:
    present, settled = _comparable(peers)
    enough = len(settled) >= LEAST_PEERS
    level = fleet_level(peers, settled if enough else present)
    for slot in present:
        peers[slot].expected = expected_at(peers[slot], level)
    centre = spread = np.nan
    if enough:
        errors = np.empty((len(settled), 1))
        for i, slot in enumerate(settled):
            errors[i, 0] = (peers[slot].value - peers[slot].expected) / noise_at(peers[slot], level)
        _, centres, spread = exception_set(errors, PRICE, 1.0)
        centre, head.compared = centres[0], len(settled)

    changed = False
    for slot in present:
        peer = peers[slot]
        changed |= _judge_peer(head, peer, rows, slot, level, centre, spread)
        if peer.change == Change.NEW_NORMAL:
            peer.learned, peer.judged, peer.newcomer = 0, 0, False
        elif members.may_learn(peer.incident):
            learn(peer, level)
            if enough and peer.newcomer and peer.learned == WARM_UP_FRAMES:
                hold_to_standard(peer, peers, settled)
    return changed


@kernel
def _comparable(peers: NDArray) -> tuple[NDArray, NDArray]:
    """The slots of the peers in this frame, and of those among them that are past their warm-up.

    Rates cannot be compared with levels, so peers of the minority's kind are left out.
    """
    counters = 0
    for peer in peers:
        counters += (1 if is_counter(peer.intake) else -1) * peer.live
    present, settled = np.zeros(len(peers), np.bool_), np.zeros(len(peers), np.bool_)
    for slot, peer in enumerate(peers):
        if peer.restarted:
            peer.restarted, peer.newcomer, peer.learned, peer.judged = False, True, 0, 0
        usable = peer.framed and not peer.muted and np.isfinite(peer.value)
        present[slot] = usable and is_counter(peer.intake) == (counters > 0)
        settled[slot] = present[slot] and peer.learned >= WARM_UP_FRAMES
    return np.flatnonzero(present), np.flatnonzero(settled)


@kernel
def _judge_peer(
    head: Fleet, peer: Peer, rows: NDArray, slot: int, level: float, centre: float, spread: float
) -> bool:
    row, time = rows[head.written], peer.intake.last_time
    if peer.learned < WARM_UP_FRAMES or np.isnan(centre):
        _open_row(row, peer, slot, peer.expected, np.nan)
        return members.conclude(head, peer, rows, time, 0.0, State.LEARNING)
    noise = noise_at(peer, level)
    limit = max(head.tail.limit * (1 + 2 / head.compared), LEAST_LIMIT)  # few peers are a shaky yardstick
    limit *= 1 + YOUTH_FRAMES / peer.learned
    expected, unit = peer.expected + centre * noise, noise * spread
    if peer.judged == 0:
        peer.departures[:] = 0.0
    latest = peer.departures[peer.judged % RECENT] = (peer.value - expected) / unit
    peer.judged += 1
    departure = ranked(peer.departures, len(peer.departures) // 2)
    _open_row(row, peer, slot, expected, limit * unit / peer.rule.sensitivity)
    excuse = excuse_for(peer.rule, latest * unit, expected) if head.tail.limit else State.LEARNING
    # A point inside the band cannot page. One outside it is pending until most recent ones agree.
    distance = min(abs(latest), max(departure * np.sign(latest), 0.0)) / limit
    if not peer.live and distance * peer.rule.sensitivity > 1:
        distance = 0.0  # an outage left this frame open, and nothing would end a silent peer's incident
    changed = members.conclude(head, peer, rows, time, distance, excuse)
    if row.state == State.NORMAL and abs(latest) * peer.rule.sensitivity > limit and excuse == State.NORMAL:
        row.state = State.PENDING
    if members.may_calibrate(peer.incident) and peer.judged >= RECENT:
        observe(head.tail, abs(departure))
    return changed


@kernel
def _sit_out(head: Fleet, peers: NDArray, rows: NDArray) -> bool:
    """A peer in a calendar window is no yardstick for the others, and its open incident winds down."""
    changed = False
    for slot, peer in enumerate(peers):
        if peer.framed and peer.muted and np.isfinite(peer.value):
            _open_row(rows[head.written], peer, slot, np.nan, np.nan)
            changed |= members.conclude(head, peer, rows, peer.intake.last_time, 0.0, State.CALENDAR)
    return changed


@kernel
def _open_row(row: Row, peer: Peer, slot: int, expected: float, width: float) -> None:
    row.series, row.value, row.expected = slot, peer.value, expected
    row.lower = np.maximum(expected - width, peer.rule.lowest)
    row.upper = np.minimum(expected + width, peer.rule.highest)
    row.lof = row.iforest = np.nan
