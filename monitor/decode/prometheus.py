"""prometheus-kafka-adapter's JSON: the native shape, with the name repeated among the labels."""

from typing import Any

from monitor.decode.json_reader import labels_of
from monitor.decode.native import NativeReader


class PrometheusReader(NativeReader):
    def _key(self, identity: tuple[Any, ...]) -> str:
        name, labels = identity[0], labels_of(identity[1])
        return self.key(labels.pop("__name__", name), labels)
