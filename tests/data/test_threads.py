import threading
import time
from itertools import count, islice

from octkeras.data.threads import map_ahead


def test_results_keep_their_order_and_few_items_are_taken_ahead():
    items = count()

    def work(number):
        time.sleep(0.01 * (number % 3 == 0))
        return number

    assert list(islice(map_ahead(work, items, 3), 20)) == list(range(20))
    assert next(items) <= 20 + 2 * 3


def test_a_lone_item_starts_no_thread():
    assert list(map_ahead(lambda _: threading.get_ident(), "a", 4)) == [threading.get_ident()]
