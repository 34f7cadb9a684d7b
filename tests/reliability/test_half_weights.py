import numpy as np

from octkeras.reliability.half_weights import round_kernels, save_verdict
from octkeras.reliability.verdict import load_verdict, parts


def test_half_weights_come_back_exactly_and_thresholds_keep_float32(run, tmp_path):
    model = load_verdict(run / "model.keras")
    trunk, tail = parts(model)
    round_kernels(trunk)
    round_kernels(tail.head)
    save_verdict(model, half := tmp_path / "half.keras", half=True)
    assert half.stat().st_size < 0.7 * (run / "model.keras").stat().st_size
    for found, saved in zip(load_verdict(half).get_weights(), model.get_weights(), strict=True):
        np.testing.assert_array_equal(found, saved, strict=True)
