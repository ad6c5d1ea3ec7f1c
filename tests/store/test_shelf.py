import random
import tracemalloc

from monitor.store.saved import SavedState
from monitor.store.shelf import Shelf


def test_restoring_and_saving_hold_few_of_the_models_at_a_time(tmp_path):
    def model(number):
        return random.Random(number).randbytes(20_000)

    tracemalloc.start()
    try:
        shelf = Shelf()
        with SavedState(tmp_path) as state:
            state.save({str(number): shelf.put(model(number)) for number in range(4000)})
            units = state.units()
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert all(bytes(units[str(number)]) == model(number) for number in range(4000))
    assert peak < 4000 * 20_000 / 2
