import threading
from concurrent.futures import ThreadPoolExecutor

from handful.core.threads import lazy


def test_two_objects_compute_the_same_attribute_at_once_and_only_once():
    both = threading.Barrier(2, timeout=30)

    class Fit:
        @lazy
        def heads(self):
            return both.wait()

    fits = Fit(), Fit()
    with ThreadPoolExecutor(2) as pool:
        found = list(pool.map(lambda fit: fit.heads, fits))
    assert sorted(found) == [0, 1]
    assert [fit.heads for fit in fits] == found
