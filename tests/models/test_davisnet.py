import keras
import numpy as np
import pytest
from scipy import signal, special

import octkeras
from octkeras.layers import CBAM, ScanScaling


@pytest.fixture(scope="module")
def model():
    return octkeras.build_davisnet(weights=None)


def test_attention_sits_after_the_pooling_of_blocks_4_and_5(model):
    assert model.get_layer("cbam1").output.shape == (None, 14, 14, 512)
    assert model.get_layer("cbam2").output.shape == (None, 7, 7, 512)
    mid = model.get_layer("cbam1").output
    assert model.get_layer("block5_conv1").input is mid
    assert model.get_layer("aux_pool").input is mid


def test_weights_add_up_as_worked_by_hand(model):
    vgg16, cbam = 14_714_688, 2 * 512 * 64 + 7 * 7 * 2
    main = 513 * 512 + 4 * 512 + 513 * 256 + 4 * 256 + 257 * 4
    assert model.count_params() == vgg16 + 2 * cbam + main + 513 * 128 + 129 * 4


def test_blocks_1_and_2_are_frozen(model):
    frozen = {x.name[:6] for x in model.layers if x.weights and not x.trainable_weights}
    assert frozen == {"block1", "block2"}


def test_cbam_follows_equations_1_to_3():
    layer, f = CBAM(reduction=4), np.random.default_rng(0).normal(size=(9, 9, 8))
    found = layer(f[None])[0]
    w1, w2, kernel = layer.get_weights()
    channel = special.expit(
        sum(np.maximum(v @ w1, 0) @ w2 for v in (f.mean((0, 1)), f.max((0, 1))))
    )
    f = f * channel
    pooled = f.mean(-1), f.max(-1)
    spatial = sum(signal.correlate2d(pooled[i], kernel[..., i, 0], "same") for i in (0, 1))
    np.testing.assert_allclose(found, f * special.expit(spatial)[..., None], atol=1e-5)


def test_scaling_gives_each_channel_its_own_mean_and_deviation():
    found = ScanScaling((0.2, 0.6), (0.5, 0.1))(np.full((1, 1, 1, 1), 255, np.uint8))
    np.testing.assert_allclose(found[0, 0, 0], [1.6, 4.0], rtol=1e-6)


def test_own_compile_and_fit_give_each_head_its_own_loss(examples):
    model = octkeras.build_davisnet(weights=None, size=64, width=0.125)
    model.compile(
        octkeras.make_optimizer(model, octkeras.Settings(weight_decay=0)),
        loss={"main": octkeras.FocalLoss(), "aux": octkeras.FocalLoss(0.0)},
        loss_weights={"main": 1.0, "aux": 0.0},
    )
    before = {name: model.get_layer(name).get_weights()[0] for name in ("logits", "aux_logits")}
    plateau = keras.callbacks.ReduceLROnPlateau("loss", factor=0.5, patience=1, min_delta=1e9)
    labels = dict.fromkeys(("main", "aux"), examples.labels)
    model.fit(examples.pixels, labels, epochs=2, verbose=0, callbacks=[plateau])
    moved = {n: (model.get_layer(n).get_weights()[0] != w).any() for n, w in before.items()}
    assert moved == {"logits": True, "aux_logits": False}
    assert float(model.optimizer.learning_rate) == pytest.approx(2.5e-4)
