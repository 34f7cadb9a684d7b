import threading
import time
from itertools import count, islice

import pytest

from octkeras.data.threads import _cpu_quota, map_ahead


def test_results_keep_their_order_and_few_items_are_taken_ahead():
    items = count()

    def work(number):
        time.sleep(0.01 * (number % 3 == 0))
        return number

    assert list(islice(map_ahead(work, items, 3), 20)) == list(range(20))
    assert next(items) <= 20 + 2 * 3


def test_a_lone_item_starts_no_thread():
    assert list(map_ahead(lambda _: threading.get_ident(), "a", 4)) == [threading.get_ident()]


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({"cpu.max": "150000 100000"}, 2),  # docker run --cpus 1.5
        ({"cpu.max": "max 100000"}, 64),
        ({"a/cpu.max": "300000 100000", "a/b/cpu.max": "max 100000"}, 3),  # a parent's limit
        ({"cpu/cpu.cfs_quota_us": "400000", "cpu/cpu.cfs_period_us": "100000"}, 4),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 64),
    ],
)
def test_a_containers_cpu_quota_limits_the_threads(tmp_path, files, cores):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (files | {"proc/self/cgroup": "0::/a/b"}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert min(_cpu_quota(tmp_path), 64) == cores
