import keras
import numpy as np
import pytest

import octkeras

SCALINGS = {
    "densenet121": keras.applications.densenet.preprocess_input,
    "xception": keras.applications.xception.preprocess_input,
    "efficientnetb3": lambda x: keras.applications.imagenet_utils.preprocess_input(x, mode="torch"),
}


@pytest.mark.parametrize("backbone", SCALINGS)
def test_each_backbone_gets_the_scaling_that_its_weights_were_trained_with(backbone):
    with keras.StatelessScope(initialize_variables=False):
        model = octkeras.build_baseline(backbone, weights=None)
    scans = np.random.default_rng(0).uniform(0, 255, (1, 224, 224, 1)).astype("float32")
    expected = SCALINGS[backbone](scans.repeat(3, -1))
    np.testing.assert_allclose(model.get_layer("scaling")(scans), expected, atol=1e-5)
    assert not any(isinstance(layer, keras.layers.Rescaling) for layer in model.layers)
    assert model.get_layer("mid_features").output.shape[1:3] == (14, 14)
    assert model.output.shape == (None, 4)


def test_a_vit_does_not_ignore_a_weights_file():
    with pytest.raises(octkeras.OctkerasError, match="vit:FOLDER"):
        octkeras.build_baseline("vit:any/name", weights="mine.safetensors")
