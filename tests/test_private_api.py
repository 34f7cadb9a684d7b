"""If one of these fails after an upgrade, mend the function of that name in private_api.py."""

import keras
import pytest
import tensorflow as tf

from octkeras import private_api


def test_run_through_graph_visits_each_layer():
    x = keras.Input((2,))
    model, seen = (
        keras.Model(x, keras.layers.ReLU(name="b")(keras.layers.Dense(1, name="a")(x))),
        [],
    )

    def call(layer, *args, **kwargs):
        seen.append(layer.name)
        return layer(*args, **kwargs)

    private_api.run_through_graph(model, tf.ones((1, 2)), call)
    assert seen == ["a", "b"]


def test_process_tf_graph_writes_erfc_with_erf():
    with tf.Graph().as_default() as graph:
        tf.identity(tf.math.erfc(tf.compat.v1.placeholder(tf.float32, (1,), "x")), "y")
    converted = private_api.process_tf_graph(graph, input_names=["x:0"], output_names=["y:0"])
    assert {"Erf", "Sub"} <= {node.type for node in converted.get_nodes()}


def test_set_op_determinism_turns_it_on_and_off():
    tf.random.set_seed(None)
    private_api.set_op_determinism(True)
    try:
        with pytest.raises(RuntimeError, match="determinism"):
            tf.random.normal((1,))
    finally:
        private_api.set_op_determinism(False)
    tf.random.normal((1,))


def test_adam_opens_parts_that_keras_still_has():
    variables = [keras.Variable(0.0), keras.Variable(1.0)]
    optimizer = private_api.Adam()
    optimizer.build(variables)
    assert optimizer.index_of(variables[1]) == 1
    assert hasattr(keras.optimizers.Adam, "_all_reduce_sum_gradients")


def test_restore_mask_functions_lets_keras_hub_be_imported():
    private_api.restore_mask_functions()
    assert pytest.importorskip("keras_hub").models.ViTBackbone
