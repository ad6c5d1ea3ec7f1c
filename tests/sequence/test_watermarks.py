import numpy as np
import pytest

from monitor.config.kafka import Pipeline
from monitor.core.batch import Batch
from monitor.core.clock import DAY, HOUR, MINUTE, NEVER, SECOND
from monitor.daemon.gate import Waiting
from monitor.sequence.watermarks import Now, Watermarks
from tests.support.signals import MONDAY

LATENESS = Pipeline().lateness


class Rig:
    """Watermarks whose clocks move only when told, and the points that wait for them."""

    def __init__(self, lanes=2, wall=MONDAY, **options):
        self.now, self.lanes, self.out = Now(0, wall), range(lanes), []
        self.marks = Watermarks(Pipeline(), self.now, **options)
        self.waiting, self.late = Waiting(), 0
        self.marks.open_lanes(self.lanes)

    def add(self, lane, times, key="a", messages=None):
        keys = [key] * len(times) if isinstance(key, str) else key
        if batch := Batch.of(keys, times, np.zeros(len(times))):
            self.waiting.add(batch)
            self.late += self.marks.add(lane, batch, messages or len(batch), self.now)

    def release(self):
        self.marks.advance(self.now)
        self.out.append(self.waiting.release(self.marks.watermark, NEVER))

    @property
    def clock(self):
        return min(self.marks.clock, self.marks.watermark)

    def wait(self, duration, drained=None):
        """Seconds pass, with these lanes, or all, read to their ends."""
        for _ in range(duration // SECOND):
            self.release()
            self.now = Now(self.now.steady + SECOND, self.now.wall + SECOND)
            for lane in self.lanes if drained is None else drained:
                self.marks.drained(lane, self.now.steady)
        self.release()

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
    assert rig.times == [MONDAY - 5, MONDAY] and rig.late == 0


def test_silence_does_not_move_the_clock():
    rig = Rig()
    rig.add(0, [MONDAY, MONDAY + 10 * MINUTE])
    rig.wait(20 * MINUTE)
    assert len(rig.times) == 2 and rig.clock == MONDAY


def test_a_late_point_is_counted_and_passed_on():
    rig = Rig()
    rig.add(0, [MONDAY])
    rig.wait(LATENESS)
    rig.add(1, [MONDAY - 5 * MINUTE], "slow")
    rig.wait(0)
    assert rig.times == [MONDAY, MONDAY - 5 * MINUTE]
    assert (rig.late, rig.clock) == (1, MONDAY)


def test_a_fast_host_makes_nobody_late():
    rig = Rig()
    for _ in range(60):
        rig.add(0, [rig.now.wall + 5 * MINUTE] * 3, "fast")
        rig.add(1, [rig.now.wall - 2 * SECOND])
        rig.wait(15 * SECOND)
    assert rig.late == 0 and rig.times == sorted(rig.times) and len(rig.times) > 170


def test_a_lone_leap_moves_nothing_unless_it_stays_the_last_word():
    rig = Rig(1, wall=MONDAY + 900 * DAY)
    rig.add(0, [MONDAY, MONDAY + 1, MONDAY + 2, MONDAY + 800 * DAY])
    rig.wait(LATENESS)
    assert rig.clock == rig.marks.watermark == MONDAY + 2
    rig.add(0, [MONDAY + 3])
    rig.wait(5 * MINUTE)
    assert rig.clock == MONDAY + 3
    rig.add(0, [MONDAY + 700 * DAY])
    rig.wait(2 * MINUTE)
    assert rig.clock == MONDAY + 700 * DAY


@pytest.mark.parametrize("delay", [MINUTE, HOUR])
@pytest.mark.parametrize("points", [1, 5000], ids=["event", "bulk"])
@pytest.mark.parametrize("lane", [0, 2], ids=["busy", "idle"])
def test_one_message_dated_now_makes_nobody_late_in_a_steadily_delayed_stream(delay, points, lane):
    rig = Rig(3)
    for second in range(150):
        rig.add(second % 2, [rig.now.wall - delay])
        if second == 40:
            rig.add(lane, [rig.now.wall] * points, "early", messages=1)
        rig.wait(SECOND)
        assert rig.clock < rig.now.wall - delay
    assert rig.late == 0 and rig.times == sorted(rig.times)
    assert rig.clock >= rig.now.wall - delay - LATENESS - 3 * SECOND
    assert len(rig.times) > points or delay == HOUR


@pytest.mark.parametrize(
    ("delays", "awaited"),
    [((0, 90), 90), ((0, 0, 200), 200), ((0, 900, 900), 900), ((0, 0, 420), 0)],
)
def test_a_steady_delay_needs_no_setting_but_one_wrong_clock_holds_nobody_up(delays, awaited):
    rig = Rig(len(delays))
    for _ in range(200):
        for lane, delay in enumerate(delays):
            rig.add(lane, [rig.now.wall - delay * SECOND])
        rig.wait(SECOND)
    assert (rig.late == 0) == (awaited > 0)
    assert 0 <= rig.now.wall - rig.clock - awaited * SECOND <= LATENESS + 2 * SECOND


def test_a_rare_point_needs_no_witness_since_time_has_passed():
    rig = Rig(1)
    for pause in (1, 1, 1, 1, 1, 900):
        rig.wait(pause * SECOND)
        rig.add(0, [rig.now.wall])
    rig.wait(LATENESS)
    assert len(rig.times) == 6


def test_a_stream_of_events_runs_on_in_silence_but_not_while_it_cannot_be_read():
    rig = Rig(1, wall=MONDAY + DAY)
    rig.marks.runs_on = True
    rig.add(0, [MONDAY - SECOND, MONDAY])
    rig.wait(10 * MINUTE)
    reached = rig.clock
    assert MONDAY + 9 * MINUTE < reached <= MONDAY + 10 * MINUTE - LATENESS
    rig.wait(HOUR, drained=[])
    rig.wait(SECOND)
    assert rig.clock < reached + MINUTE


def test_events_that_pause_or_fall_behind_by_less_than_the_wait_are_not_late():
    rig = Rig(1)
    rig.marks.runs_on = True
    for second in range(300):
        rig.add(0, [MONDAY + second * SECOND])
        rig.wait(40 * SECOND if second % 100 == 9 else SECOND)
    assert rig.late == 0


def test_a_lane_with_a_backlog_holds_the_others_back():
    rig = Rig()
    rig.add(0, [MONDAY - HOUR, MONDAY])
    rig.wait(MINUTE, drained=[0])
    assert rig.times == [] and rig.clock == NEVER and not rig.marks.caught_up
    assert rig.marks.lag(rig.now) == MINUTE
    rig.add(1, [MONDAY - DAY])
    rig.wait(LATENESS + SECOND)
    assert rig.times == [MONDAY - DAY, MONDAY - HOUR, MONDAY] and rig.marks.caught_up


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
        for lane in set(range(7)) - rig.marks.ahead():
            rows, queues[lane] = np.split(queues[lane], [speeds[lane]])
            rig.add(lane, times[rows], [str(host) for host in hosts[rows]])
        most = max(most, rig.marks.held)
        rig.wait(SECOND, drained=[lane for lane in range(7) if not len(queues[lane])])
    rig.wait(9 * MINUTE + LATENESS)  # the fast host's last points are believed when their time has come

    assert rig.times == sorted(times.tolist())
    assert most < 4 * window


def test_what_waited_at_a_restart_goes_on_without_another_point():
    rig = Rig()
    rig.marks.resume(MONDAY - 5, MONDAY, MONDAY, rig.now.steady)
    rig.wait(LATENESS)
    assert rig.clock == MONDAY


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
        longest = max(longest, rig.now.wall - max(MONDAY, rig.marks.watermark))
    assert (rig.late == 0) == in_order
    assert longest <= Pipeline().longest_wait + 2 * SECOND
    assert rig.now.wall - rig.marks.watermark <= LATENESS + 2 * SECOND


def test_long_keys_count_towards_the_window():
    rig = Rig(window=1000)
    rig.add(0, MONDAY - np.arange(100), "k" * 50_000)
    assert rig.marks.ahead() == {0}
