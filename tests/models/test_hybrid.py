import keras
import numpy as np
import pytest

import octkeras
from octkeras.layers import SelfAttention
from octkeras.models.transformer import gelu


@pytest.fixture(scope="module")
def model():
    return octkeras.build_hybrid(backbone="efficientnetv2-b0", weights=None)


def test_49_tokens_of_256_pass_four_blocks_of_16_heads(model):
    blocks = [layer for layer in model.layers if isinstance(layer, SelfAttention)]
    assert [(b.heads, b.key_dim, b.output.shape) for b in blocks] == [(16, 16, (None, 49, 256))] * 4
    assert model.get_layer("features").output.shape == (None, 7, 7, 1280)
    assert model.get_layer("embedding").output.shape == (None, 256)


def test_backbone_trains_from_block_6_and_never_its_batch_norm(model):
    trained = [layer for layer in model.layers if layer.trainable_weights]
    assert {x.name[:6] for x in trained if x.name.startswith(("stem", "block"))} == {"block6"}
    assert model.get_layer("top_conv") in trained
    assert not any(isinstance(x, keras.layers.BatchNormalization) for x in trained)


def test_attention_equals_keras_multi_head_attention():
    tokens = np.random.default_rng(0).normal(size=(2, 5, 12)).astype("float32")
    ours, theirs = SelfAttention(heads=3, key_dim=4), keras.layers.MultiHeadAttention(3, 4)
    found, _ = ours(tokens), theirs(tokens, tokens)
    pairs = zip(ours.get_weights(), theirs.weights, strict=True)
    theirs.set_weights([own.reshape(other.shape) for own, other in pairs])
    expected, scores = theirs(tokens, tokens, return_attention_scores=True)
    np.testing.assert_allclose(found, expected, atol=1e-5)
    np.testing.assert_allclose(ours.attention(tokens), scores, atol=1e-6)


def test_gelu_is_the_exact_one():
    x = np.linspace(-4, 4, 33, dtype="float32")
    np.testing.assert_allclose(gelu(x), keras.activations.gelu(x), atol=1e-6)


def test_unknown_backbone_lists_the_known():
    with pytest.raises(octkeras.OctkerasError, match=r"efficientnetv2-l.*not 'b0'"):
        octkeras.build_hybrid(backbone="b0")
