"""What a series' labels say about where it comes from."""

from collections.abc import Iterable, Mapping
from functools import lru_cache

from monitor.core.conventions import AVERAGE
from monitor.core.series import split_key

Label = tuple[str, str]
"""A label's name and value."""

EVERYWHERE: Label = ("", "")
"""Stands for the label that all series have."""
PATH = "path prefix"
"""The made-up label of a Graphite series, whose dotted name is all that it has."""

_HOSTS = {
    "pod": "pod pod_name kubernetes_pod_name k8s.pod.name k8s_pod_name",
    "host": "host hostname host.name host_name server machine vm node nodename node_name k8s.node.name",
    "instance": "instance service.instance.id service_instance_id instance_id",
}
HOSTS = {label: noun for noun, labels in _HOSTS.items() for label in labels.split()}
"""Labels that name one machine or process, the most specific first, and what to call such a thing."""
SERVICES = frozenset(
    {"service", "service.name", "service_name", "app", "application", "job", "deployment", "statefulset"}
    | {"component", "database", "db"}
)
SITES = frozenset(
    {"zone", "az", "availability_zone", "region", "dc", "datacenter", "site", "rack", "cluster", "namespace"}
)
_PRECEDENCE = {label: number for number, label in enumerate(HOSTS)}


def described(name: str, labels: Mapping[str, str]) -> tuple[str, frozenset[Label]]:
    """A series' metric and labels. `servers.db3.cpu` is `cpu` under `servers` and `servers.db3`.

    A mean over pods is of the same metric as they are.
    """
    name = name.removesuffix(AVERAGE)
    if labels or "." not in name:
        return name, frozenset(labels.items())
    *path, metric = name.split(".", 8)
    return metric, frozenset((PATH, ".".join(path[: depth + 1])) for depth in range(len(path)))


@lru_cache(1 << 12)
def labels_of(key: str) -> frozenset[Label]:
    return described(*split_key(key))[1]


def host_of(labels: Iterable[Label]) -> Label | None:
    """The label that best names the machine or process."""
    hosts = [label for label in labels if label[0] in HOSTS]
    return min(hosts, key=lambda label: _PRECEDENCE[label[0]]) if hosts else None


def written(label: Label) -> str:
    return f"{label[1]}.*" if label[0] == PATH else f"{label[0]}={label[1]}"
