import numpy as np
import pytest

from monitor.config.kafka import Pipeline
from monitor.core.batch import Batch
from monitor.core.clock import DAY, HOUR, MINUTE, NEVER, SECOND
from monitor.sequence.sequencer import Now, Sequencer
from tests.support.signals import MONDAY

LATENESS = Pipeline().lateness


class Rig:
    """A sequencer whose clocks move only when told."""

    def __init__(self, lanes=2, wall=MONDAY, **options):
        self.now, self.lanes, self.out = Now(0, wall), range(lanes), []
        self.sequencer = Sequencer(Pipeline(), self.now, **options)
        self.sequencer.open_lanes(self.lanes)

    def add(self, lane, times, key="a"):
        keys = [key] * len(times) if isinstance(key, str) else key
        self.sequencer.add(lane, Batch.of(keys, times, np.zeros(len(times))), self.now)

    def wait(self, duration, drained=None):
        """Seconds pass, with these lanes, or all, read to their ends."""
        for _ in range(duration // SECOND):
            self.out.append(self.sequencer.release(self.now))
            self.now = Now(self.now.steady + SECOND, self.now.wall + SECOND)
            for lane in self.lanes if drained is None else drained:
                self.sequencer.drained(lane, self.now.steady)
        self.out.append(self.sequencer.release(self.now))

    @property
    def times(self):
        return Batch.join(self.out).time.tolist()


def test_a_live_point_waits_for_the_allowance_and_no_longer():
    rig = Rig()
    rig.add(0, [MONDAY])
    rig.wait(LATENESS - SECOND)
    rig.add(1, [MONDAY - 5])
    assert rig.times == []
    rig.wait(SECOND)
    assert rig.times == [MONDAY - 5, MONDAY] and rig.sequencer.late == 0


def test_silence_does_not_move_the_clock():
    rig = Rig()
    rig.add(0, [MONDAY, MONDAY + 10 * MINUTE])
    rig.wait(20 * MINUTE)
    assert len(rig.times) == 2 and rig.sequencer.clock == MONDAY


def test_a_late_point_is_counted_and_passed_on():
    rig = Rig()
    rig.add(0, [MONDAY])
    rig.wait(LATENESS)
    rig.add(1, [MONDAY - 5 * MINUTE], "slow")
    rig.wait(0)
    assert rig.times == [MONDAY, MONDAY - 5 * MINUTE]
    assert (rig.sequencer.late, rig.sequencer.clock) == (1, MONDAY)


def test_a_fast_host_makes_nobody_late():
    rig = Rig()
    for _ in range(60):
        rig.add(0, [rig.now.wall + 5 * MINUTE] * 3, "fast")
        rig.add(1, [rig.now.wall - 2 * SECOND])
        rig.wait(15 * SECOND)
    assert rig.sequencer.late == 0 and rig.times == sorted(rig.times) and len(rig.times) > 170


def test_impossible_dates_are_refused_and_a_lone_leap_moves_no_clock():
    rig = Rig(1, wall=MONDAY + 900 * DAY)
    rig.add(0, [MONDAY, 1000, MONDAY + 1, MONDAY + 9999 * DAY, MONDAY + 2, MONDAY + 800 * DAY])
    rig.wait(LATENESS)
    assert (len(rig.sequencer.misdated), rig.sequencer.clock) == (2, MONDAY + 2)


def test_a_stream_of_events_runs_on_in_silence_but_not_while_it_cannot_be_read():
    rig = Rig(1, wall=MONDAY + DAY)
    rig.sequencer.runs_on = True
    rig.add(0, [MONDAY - SECOND, MONDAY])
    rig.wait(10 * MINUTE)
    reached = rig.sequencer.clock
    assert MONDAY + 9 * MINUTE < reached <= MONDAY + 10 * MINUTE - LATENESS
    rig.wait(HOUR, drained=[])
    rig.wait(SECOND)
    assert rig.sequencer.clock < reached + MINUTE


def test_events_that_pause_or_fall_behind_by_less_than_the_wait_are_not_late():
    rig = Rig(1)
    rig.sequencer.runs_on = True
    for second in range(300):
        rig.add(0, [MONDAY + second * SECOND])
        rig.wait(40 * SECOND if second % 100 == 9 else SECOND)
    assert rig.sequencer.late == 0


def test_a_lane_with_a_backlog_holds_the_others_back():
    rig = Rig()
    rig.add(0, [MONDAY - HOUR, MONDAY])
    rig.wait(MINUTE, drained=[0])
    assert rig.times == [] and rig.sequencer.clock == NEVER and not rig.sequencer.caught_up
    assert rig.sequencer.lag(rig.now) == MINUTE
    rig.add(1, [MONDAY - DAY])
    rig.wait(LATENESS + SECOND)
    assert rig.times == [MONDAY - DAY, MONDAY - HOUR, MONDAY] and rig.sequencer.caught_up


@pytest.mark.parametrize("seed", range(8))
def test_a_long_backlog_comes_out_whole_and_in_order_in_bounded_memory(seed):
    random, window = np.random.default_rng(seed), 2000
    rig = Rig(7, window=window)
    sent = np.repeat(MONDAY - 30 * DAY + MINUTE * np.arange(3000), 10)
    hosts = np.tile(np.arange(10), 3000)
    times = sent + np.select([hosts == 0, hosts == 1], [-8 * MINUTE, 8 * MINUTE])
    shares = np.append(random.dirichlet(np.full(6, 5.0)), 0)  # the last lane is idle
    lanes = random.choice(7, len(times), p=shares)
    queues, speeds, most = [np.flatnonzero(lanes == lane) for lane in range(7)], random.integers(5, 300, 7), 0

    while any(map(len, queues)):
        for lane in set(range(7)) - rig.sequencer.ahead():
            rows, queues[lane] = np.split(queues[lane], [speeds[lane]])
            rig.add(lane, times[rows], [str(host) for host in hosts[rows]])
        most = max(most, rig.sequencer.held)
        rig.wait(SECOND, drained=[lane for lane in range(7) if not len(queues[lane])])
    rig.wait(Pipeline().longest_wait + LATENESS)

    assert rig.times == sorted(times.tolist())
    assert most < 4 * window


def test_what_is_held_survives_a_restart_with_its_counters():
    before, after = Rig(), Rig()
    before.sequencer.add(0, Batch.of(["a", "b"], [MONDAY, MONDAY - 1], [1, 2], counters={"b"}), before.now)
    after.sequencer.restore(before.sequencer.unreleased(), before.sequencer.watermark, after.now)
    after.wait(LATENESS)
    batch = Batch.join(after.out)
    assert (batch.value.tolist(), batch.counters, batch.clock) == ([2, 1], {"b"}, MONDAY)


def test_a_restart_may_hold_more_than_the_window_before_any_lane_is_open():
    sequencer, now = Sequencer(Pipeline(), Now(0, MONDAY), window=10), Now(0, MONDAY)
    sequencer.restore(Batch.of(["a"] * 100, MONDAY - np.arange(100), np.zeros(100)), NEVER, now)
    assert sequencer.ahead() == set() and len(sequencer.release(now)) + sequencer.held == 100


@pytest.mark.parametrize(("stall", "in_order"), [(30, True), (55, True), (120, False)])
def test_a_partition_that_stalls_is_waited_for_up_to_a_bound(stall, in_order):
    rig, delayed, longest = Rig(), [], 0
    for second in range(300):
        rig.add(0, [rig.now.wall])
        delayed.append(rig.now.wall)
        if not 60 <= second < 60 + stall:
            rig.add(1, delayed)
            delayed = []
        rig.wait(SECOND)
        longest = max(longest, rig.now.wall - max(MONDAY, rig.sequencer.watermark))
    assert (rig.sequencer.late == 0) == in_order
    assert longest <= Pipeline().longest_wait + 2 * SECOND
    assert rig.now.wall - rig.sequencer.watermark <= LATENESS + 2 * SECOND


def test_long_keys_count_towards_the_window():
    rig = Rig(window=1000)
    rig.add(0, MONDAY - np.arange(100), "k" * 50_000)
    assert rig.sequencer.ahead() == {0}
