"""Joining rows into groups through what they have in common."""

import numpy as np


def connect(*keys: np.ndarray) -> np.ndarray:
    """Number the groups of rows that are linked, directly or through others, by an equal key."""
    rows = np.arange(len(keys[0]))
    firsts = []
    for key in keys:
        _, first, inverse = np.unique(key, return_index=True, return_inverse=True)
        firsts.append(first[inverse])
    return components(len(rows), np.column_stack([np.tile(rows, len(keys)), np.hstack(firsts)]))


def components(count: int, pairs: np.ndarray) -> np.ndarray:
    """Number the connected components of a graph, in the order of their first rows."""
    # Not SciPy's, whose import alone would add 0.3 s and 20 MB to an audit.
    root = np.arange(count)
    while len(pairs := pairs[root[pairs[:, 0]] != root[pairs[:, 1]]]):
        ends = root[pairs]
        np.minimum.at(root, ends.max(axis=1), ends.min(axis=1))
        while (root != root[root]).any():
            root = root[root]
    return np.unique(root, return_inverse=True)[1]
