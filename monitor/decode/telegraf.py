"""Telegraf's JSON: `{"name", "tags", "fields", "timestamp"}`, alone or under `metrics`."""

from typing import Any

import msgspec

from monitor.decode.errors import Malformed
from monitor.decode.json_reader import NO_LABELS, JsonReader, Time, labels_of
from monitor.decode.reader import Texts, label_text, text_size


class Metric(msgspec.Struct):
    name: str = ""
    fields: dict[str, Any] | None = None
    tags: msgspec.Raw = NO_LABELS
    timestamp: Time = None
    metrics: list[msgspec.Raw] | None = None


class TelegrafReader(JsonReader):
    def prepare(self) -> None:
        self.expect(Metric)
        self._series = self.memo(self._field_series)

    def entry(self, metric: Metric, default_time: int) -> None:
        fields = metric.fields
        if fields is None or not metric.name:
            if metric.metrics is None:
                raise Malformed("malformed", "a Telegraf metric needs `name` and `fields`")
            self.each(metric.metrics, self._raw_entry, default_time)
            return
        time = default_time if metric.timestamp is None else self.time(metric.timestamp)
        texts: Texts = ()
        if self.text_fields:
            named = sorted(self.text_fields.intersection(fields))
            texts = tuple((f, label_text(fields.pop(f))) for f in named if isinstance(fields[f], str | bool))
        name, tags, cells, known = metric.name, bytes(metric.tags), self.cells, self._series
        numbers = [(field, value) for field, value in fields.items() if type(value) in (float, int, bool)]
        if len(numbers) > 1:
            self.spend(len(numbers) * (len(name) + len(tags) + text_size(texts)))
        for field, value in numbers or ([("value", 1)] if texts else []):
            key, counter = known[name, field, tags, texts]
            cells += (key, time, float(value))
            if counter:
                self.counters.add(key)

    def _field_series(self, identity: tuple[str, str, bytes, Texts]) -> tuple[str, bool]:
        measurement, field, tags, texts = identity
        return self.field_series(measurement, field, labels_of(tags) | dict(texts))
