"""The series that a sample of the input would make, and what they would cost."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import get_args

import numpy as np
from msgspec import structs

from monitor.backtest.summary import columns, counted, rough_duration
from monitor.check.finding import Finding
from monitor.config.settings import Settings
from monitor.config.unmatched import unmatched
from monitor.core.batch import Batch
from monitor.core.clock import DAY
from monitor.core.conventions import signal_of, unit_of
from monitor.core.events import Role
from monitor.core.series import series_key, split_key
from monitor.daemon.connections import state_directory
from monitor.metrics.exposition import SAMPLES_PER_SERIES
from monitor.prometheus.matching import LiveMetric, live_metrics
from monitor.shape import Shaper
from monitor.store.saved import peek_at_silences

_MOST_ROWS, _ROWS_A_ROLE = 20, 12
_LONGEST_EXAMPLE = 80


def preview(settings: Settings, sample: Batch, whole: bool) -> Iterator[Finding]:
    batch = replace(sample, clock=int(sample.time[-1]) + DAY)  # closes every window
    shaper = Shaper(settings)
    yield from _idle_rules(settings, batch)
    batch = shaper.process(batch)
    series = _series(batch)
    # With the Kafka store, `monitor silence --list` tells.
    silences = peek_at_silences(state_directory(settings)) if settings.state.store == "embedded" else []
    for subject, complaint in unmatched(settings, series, silences):
        yield Finding("note", subject, complaint.replace(" no series", " no series in the sample", 1))
    policies = [settings.policies.of(*one) for one in series]
    judged = [policy for policy in policies if not policy.ignore]
    ignored = {series_key(*one) for one, policy in zip(series, policies, strict=True) if policy.ignore}
    batch = batch.take(~np.array([key in ignored for key in batch.keys], np.bool_)[batch.index])

    text = f"{len(judged):,} would be judged" + (f", and {len(ignored):,} ignored" if ignored else "")
    if not whole:
        text += "; there may be more, which a larger --sample would show"
    yield Finding("ok" if judged else "note", "series", text, _table(live_metrics(batch)) if judged else ())
    if judged:
        yield _roles(settings, batch)
    applied = Counter(preset for one in series for preset in settings.policies.presets_of(*one))
    if applied:
        text = ", ".join(f"{preset} on {count:,} series" for preset, count in applied.most_common())
        muted = sum(bool(policy.mute) for policy in judged)
        limited = sum(bool(policy.limit) for policy in judged)
        details = [f"Muted (charted, but anomalies do not page): {muted:,} series."] * bool(muted)
        yield Finding("ok", "presets", text, details + [f"With a limit: {limited:,} series."] * bool(limited))
    yield from _losses(settings, shaper, batch)
    yield from _empty_ratios(settings, batch)

    eligible = sum(policy.export is not False for policy in judged)
    exported = min(eligible, max(settings.metrics.max_series, sum(bool(policy.export) for policy in judged)))
    cost = f"about {exported * SAMPLES_PER_SERIES:,} Prometheus series, {SAMPLES_PER_SERIES} for each of ours"
    if exported < eligible:
        cost += f"; metrics.max_series leaves {eligible - exported:,} out"
    yield Finding("ok", "cost", cost)


def _idle_rules(settings: Settings, batch: Batch) -> Iterator[Finding]:
    bare = structs.replace(settings, shape=(), presets=False, signals=False)
    batch = Shaper(bare).process(batch) if settings.shape else batch
    for number, rule in enumerate(settings.shape, 1):
        if not any(rule.sides(*series) for series in _series(batch)):
            yield Finding("note", f"shape rule {number}", "it matches no series in the sample")
        batch = Shaper(structs.replace(bare, shape=(rule,))).process(batch)


def _roles(settings: Settings, batch: Batch) -> Finding:
    """Those that can page as harm come first."""
    counts: Counter[tuple[Role, str, str]] = Counter()
    muted = 0
    for name, labels in _series(batch):
        meaning = settings.policies.meaning(name, labels, unit_of(batch.units, name))
        if settings.policies.of(name, labels).mute:
            muted += 1
        else:
            counts[meaning.role, name, meaning.why + "; evidence only" * meaning.evidence] += 1
    rows, totals = [("ROLE", "NAME", "SERIES", "BECAUSE")], []
    for role in get_args(Role):
        own = [(each, count) for each, count in counts.items() if each[0] == role]
        own.sort(key=lambda row: (not signal_of(row[0][1])[1], -row[1], row[0]))
        rows += [(role, name, f"{count:,}", why) for (_, name, why), count in own[:_ROWS_A_ROLE]]
        if len(own) > _ROWS_A_ROLE:
            rows.append((role, f"and {len(own) - _ROWS_A_ROLE:,} more", "", ""))
        totals += [f"{sum(count for _, count in own):,} {role}"] * bool(own)
    text = ", ".join(totals + [f"{muted:,} muted"] * bool(muted))
    return Finding("ok", "roles", text, columns(rows, "<<><") if counts else ())


def _series(batch: Batch) -> list[tuple[str, dict[str, str]]]:
    return [split_key(batch.keys[index]) for index in np.unique(batch.index).tolist()]


def _table(metrics: list[LiveMetric]) -> list[str]:
    rows = [("NAME", "SERIES", "STEP", "EXAMPLE")]
    for metric in sorted(metrics, key=lambda metric: (-len(metric.series), metric.name))[:_MOST_ROWS]:
        example = series_key(metric.name, metric.series[0])
        example = example[:_LONGEST_EXAMPLE] + "..." * (len(example) > _LONGEST_EXAMPLE)
        step = rough_duration(np.median(metric.gaps)) if metric.gaps else "?"
        rows.append((metric.name, f"{len(metric.series):,}", step, example))
    more = len(metrics) - _MOST_ROWS
    return columns(rows, "<>><") + ([f"and {counted(more, 'more name')}"] if more > 0 else [])


def _empty_ratios(settings: Settings, batch: Batch) -> Iterator[Finding]:
    """A filter with a misspelt value gives a ratio that never moves."""
    zero = {name for name, _ in _series(batch.take(batch.value == 0))}
    moved = {name for name, _ in _series(batch.take(batch.value > 0))}
    ratios = {each.name for each in settings.statistics if each.is_ratio}
    for name in sorted((ratios & zero) - moved):
        yield Finding("note", name, "no event in the sample passes its filter; letter case counts")


def _losses(settings: Settings, shaper: Shaper, batch: Batch) -> Iterator[Finding]:
    if len(batch.keys) > settings.limits.series:
        text = f"more than limits.series, {settings.limits.series:,}: combine or ignore some, or raise it"
        yield Finding("FAIL", "series", text)
    if shaper.refused:
        reasons = ", ".join(f"{count:,} {reason}" for reason, count in shaper.refused.most_common())
        yield Finding("note", "shaping", f"points would be refused: {reasons}")
    order = np.lexsort((batch.time, batch.index))
    index, time, value = batch.index[order], batch.time[order], batch.value[order]
    clashes = index[1:][(np.diff(index) == 0) & (np.diff(time) == 0) & (np.abs(np.diff(value)) > 0)]
    if len(clashes):
        text = (
            f"{counted(len(clashes), 'point')} would be refused for sharing a time with another of the same "
            f"series, such as {batch.keys[clashes[0]]}; is a label missing?"
        )
        yield Finding("note", "series", text)
