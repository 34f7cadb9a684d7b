"""Finding copies of a scan, re-saved or resized ones too, in time linear in the number of scans.

Perceptual hashes describe a picture's outline, which neighbouring B-scans share. What they do not
share is their speckle. So a fingerprint keeps only the fine texture of a thumbnail: its mixed
derivative, in which level layers and upright shadows both vanish, cut down to signs so that a few
strong edges cannot outvote the grain.
"""

import hashlib
from collections.abc import Iterator, Sequence

import cv2
import numpy as np
import xxhash

from octkeras.data.groups import components

# The least cosine between the fingerprints of two copies; docs/data.md has the measurements.
# Resizing costs some grain and re-saving little, and the B-scans of one volume are of one size.
SAME_SIZE_SIMILARITY = 0.85
RESIZED_SIMILARITY = 0.7

SKETCH_BITS = 1024
SKETCH_DISTANCE = 320
"""The most bits in which the sketches of copies differ. At a cosine of 0.7, 259 +- 14 do."""

_SIDE = 64
_BLUR = cv2.getGaussianKernel(7, 1.0).ravel()  # takes out what resizing by sampling aliases
_SLOPE = np.convolve(_BLUR, [-1, 0, 1]).astype(np.float32)
_FLAT = 0.3  # grey levels; weaker texture does not outlast JPEG
_MIN_TEXTURE = 256  # cells; a scan with fewer is too plain to be matched by its grain
_SEARCH_BITS = 256
_SEARCH_DISTANCE = 86  # at a cosine of 0.7, 65 +- 7 bits differ; for unrelated scans 128 +- 8
_ROUNDS = 128
_BUCKET = 8
_BATCH = 1024


def pixel_hash(pixels: np.ndarray, *, stored: bool = True) -> str:
    """Name a scan by its decoded pixels, whatever file they came from.

    Runs store SHA-256, which on some CPUs takes nearly as long as decoding a JPEG. A name that is
    not `stored`, nor compared with one that is, takes a far faster hash.
    """
    digest = (hashlib.sha256 if stored else xxhash.xxh3_128)(_shape(pixels))
    digest.update(np.ascontiguousarray(pixels).data)
    return digest.hexdigest()[:32]


def fingerprint(pixels: np.ndarray) -> bytes:
    """Describe a scan in 1 KiB: its shape, then bit planes of its positive and negative cells."""
    texture = cv2.sepFilter2D(_thumbnail(pixels), cv2.CV_32F, _SLOPE, _SLOPE)
    return _shape(pixels) + np.packbits([texture > _FLAT, texture < -_FLAT]).tobytes()


def copy_groups(hashes: Sequence[str], fingerprints: Sequence[bytes]) -> np.ndarray:
    """Number the scans so that copies share a number."""
    if not len(hashes):
        return np.zeros(0, int)
    _, firsts, inverse = np.unique(hashes, return_index=True, return_inverse=True)
    shapes, planes = _unpack([fingerprints[row] for row in firsts])
    textured = np.flatnonzero(_count(planes) >= _MIN_TEXTURE)
    links = [np.column_stack([np.arange(len(hashes)), firsts[inverse]])]  # identical scans
    for pairs in _batches(textured[_candidates(_sides(planes, _SEARCH_BITS)[textured])]):
        one, other = pairs.T
        least = np.where(shapes[one] == shapes[other], SAME_SIZE_SIMILARITY, RESIZED_SIMILARITY)
        links.append(firsts[pairs[similarity(planes[one], planes[other]) >= least]])
    return components(len(hashes), np.vstack(links))


def similarity(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The cosine between fingerprints given as bit planes, `[..., 2, words]`."""
    agreement = _count(first & second) - _count(first & second[..., ::-1, :])
    return agreement / np.sqrt(_count(first) * _count(second))


def sketch(fingerprints: Sequence[bytes]) -> np.ndarray:
    """uint8 `[scans, 128]`: enough to know a copy by, and far too little to rebuild a scan from.

    Runs store these, so they must never change. A scan too plain to be matched gets zeros.
    """
    _, planes = _unpack(fingerprints)
    textured = _count(planes) >= _MIN_TEXTURE
    return np.packbits(_sides(planes, SKETCH_BITS), axis=1) * textured[:, None]


def matching_sketches(sketches: np.ndarray) -> np.ndarray:
    """int `[pairs, 2]`: rows of `sketches` that are copies of each other."""
    textured = np.flatnonzero(sketches.any(axis=1))
    pairs = textured[_candidates(np.unpackbits(sketches[textured], axis=1, count=_SEARCH_BITS))]
    distances = np.bitwise_count(sketches[pairs[:, 0]] ^ sketches[pairs[:, 1]]).sum(axis=1)
    return pairs[distances <= SKETCH_DISTANCE]


def _unpack(fingerprints: Sequence[bytes]) -> tuple[np.ndarray, np.ndarray]:
    """The shapes, and the bit planes `[scans, 2, words]`."""
    words = np.frombuffer(b"".join(fingerprints), np.uint64).reshape(len(fingerprints), -1)
    return words[:, 0], words[:, 1:].reshape(len(words), 2, -1)


def _shape(pixels: np.ndarray) -> bytes:
    return np.array(pixels.shape, "<u4").tobytes()


def _count(planes: np.ndarray) -> np.ndarray:
    return np.bitwise_count(planes).sum(axis=(-2, -1), dtype=np.int64)


def _thumbnail(pixels: np.ndarray) -> np.ndarray:
    # Exact halving is several times as fast as a general area resize, so it does most of the way.
    height, width = pixels.shape
    while height % 2 == width % 2 == 0 and min(height, width) >= 3 * _SIDE:
        height, width = height // 2, width // 2
        pixels = cv2.resize(pixels, (width, height), interpolation=cv2.INTER_AREA)
    return cv2.resize(pixels.astype(np.float32), (_SIDE, _SIDE), interpolation=cv2.INTER_AREA)


def _sides(planes: np.ndarray, bits: int) -> np.ndarray:
    """The side of each of some random planes that a fingerprint lies on (Charikar's SimHash)."""
    # NumPy's random streams may change between releases, and a hash's cannot.
    stream = hashlib.shake_128(b"octkeras sketch").digest(bits * _SIDE**2 // 8)
    normals = np.unpackbits(np.frombuffer(stream, np.uint8)).reshape(bits, -1).T - np.float32(0.5)
    sides = []
    for batch in _batches(planes):
        cells = np.unpackbits(batch.view(np.uint8), axis=-1).view(np.int8)
        sides.append((cells[:, 0] - cells[:, 1]).astype(np.float32) @ normals > 0)
    return np.vstack(sides)


def _candidates(sketches: np.ndarray) -> np.ndarray:
    """Pairs worth comparing: those that agree on all of a few bits, in any of many draws.

    Keys grow with the number of scans, so a bucket holds about one scan however many there are.
    """
    rng = np.random.default_rng(0)
    count = len(sketches)
    bits, words = np.ascontiguousarray(sketches.T), np.packbits(sketches, axis=1).view(np.uint64)
    found = []
    for _ in range(_ROUNDS):
        keys = np.zeros(count, np.int64)
        for bit in rng.choice(_SEARCH_BITS, count.bit_length(), replace=False):
            keys = keys << 1 | bits[bit]
        order = np.argsort(keys, kind="stable")
        keys = keys[order]
        for gap in range(1, _BUCKET):
            shared = np.flatnonzero(keys[gap:] == keys[:-gap])
            first, second = order[shared], order[shared + gap]
            near = np.bitwise_count(words[first] ^ words[second]).sum(axis=1) <= _SEARCH_DISTANCE
            found.append(first[near] * count + second[near])
    return np.column_stack(np.divmod(np.unique(np.hstack(found)), count))


def _batches(rows: np.ndarray) -> Iterator[np.ndarray]:
    return (rows[start : start + _BATCH] for start in range(0, len(rows), _BATCH))
