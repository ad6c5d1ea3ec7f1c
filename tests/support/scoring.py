"""A scorer on the embedded store, driven by hand."""

from prometheus_client import CollectorRegistry

from monitor.config.settings import Settings
from monitor.daemon.meters import Meters
from monitor.daemon.scorer import Scorer
from monitor.store.embedded import EmbeddedStore
from monitor.store.records import Change, Columns, Entry


class Life:
    """One run of a scorer. Leaving the `with` block without `scorer.save` is a crash."""

    def __init__(self, directory, settings=None, **more):
        self.store, settings = EmbeddedStore(directory), settings or Settings()
        self.scorer = Scorer(
            settings, self.store, (0, 1), Meters(CollectorRegistry()), lambda *_: None, **more
        )
        self.work()

    def log(self, batch):
        self.append(Entry(Columns.of(batch)))

    def append(self, entry):
        self.store.write(Change([(0, entry)]))

    def score(self, batch):
        self.log(batch)
        self.work()

    def work(self):
        while self.scorer.step():
            pass

    def save(self):
        self.scorer.save(lambda: None)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.store.close()
