"""Check a data set for leakage before training on it."""

import os

from octkeras.data.audit import Audit, audit_table
from octkeras.data.listing import list_dataset


def audit(data: str | os.PathLike[str]) -> Audit:
    """Count a data set's scans and patients, and find what would inflate a score measured on it.

    The faults are a patient in two splits, a scan in two splits or under two labels (re-saved and
    resized copies too), a file that cannot be read, and a single label on a whole volume.

    Args:
        data: Class folders, split folders that hold them, a CSV file, or a TOML file of sources.

    Example:
        >>> result = octkeras.audit("OCT2017")  # doctest: +SKIP
        >>> print(result.summary())  # doctest: +SKIP
        >>> [fault.message for fault in result.faults]  # doctest: +SKIP
    """
    return audit_table(list_dataset(data), os.fspath(data))
