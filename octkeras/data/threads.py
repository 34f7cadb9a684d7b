"""Work in threads, in order, with only a few results in memory at a time."""

import math
import os
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from itertools import chain, islice
from pathlib import Path


def thread_count(most: int = 8) -> int:
    """As many threads as this process has cores, by default up to where Python's lock limits."""
    return min(os.process_cpu_count() or 1, _cpu_quota(), most)


@cache
def _cpu_quota(root: Path = Path("/")) -> int:
    """The cores that a container or a service may keep busy, which Python does not count."""
    mount, quotas = root / "sys/fs/cgroup", [sys.maxsize]
    own = next((line[4:] for line in _words(root / "proc/self/cgroup") if line[:4] == "0::/"), "")
    limits = [_words(mount / group / "cpu.max") for group in (Path(own), *Path(own).parents)]
    limits.append(
        [*_words(mount / "cpu/cpu.cfs_quota_us"), *_words(mount / "cpu/cpu.cfs_period_us")]
    )
    for limit in limits:
        if len(limit) == 2 and limit[0].isdigit():  # "max", or -1 in version 1, is no limit
            quotas.append(math.ceil(int(limit[0]) / int(limit[1])))
    return min(quotas)


def _words(path: Path) -> list[str]:
    try:
        return path.read_text().split()
    except OSError:
        return []


def map_ahead[T, R](work: Callable[[T], R], items: Iterable[T], threads: int) -> Iterator[R]:
    """`map`, with up to two items a thread begun ahead. A lone item starts no thread."""
    items = iter(items)
    if len(first := list(islice(items, 2))) < 2:
        yield from map(work, first)
        return
    pool = ThreadPoolExecutor(threads, "octkeras")
    pending: deque[Future[R]] = deque()
    try:
        for item in chain(first, items):
            pending.append(pool.submit(work, item))
            if len(pending) >= 2 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
