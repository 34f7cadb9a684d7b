import errno

import numpy as np
import pytest
import tensorflow as tf
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from octkeras.contract import OctkerasError
from octkeras.models.inference import dtype_policy
from octkeras.runs.settings import Settings
from octkeras.training import fit
from octkeras.training.checkpoint import Checkpoint
from octkeras.training.fit import fit_network
from octkeras.training.networks import build_network
from octkeras.training.trainer import Trainer


@pytest.fixture
def settings(tiny):
    return Settings(**tiny | {"epochs": 3, "width": 1 / 16, "schedule": "plateau"})


@pytest.mark.parametrize("policy", ["mixed_float16", "mixed_bfloat16"])
@pytest.mark.parametrize("device", ["CPU", pytest.param("GPU", marks=pytest.mark.gpu)])
def test_mixed_precision_learns_and_keeps_logits_in_float32(examples, settings, policy, device):
    assert tf.config.list_logical_devices(device), f"TensorFlow sees no {device}"
    settings, few = settings.replace(augmentation="none", dropout=0), examples.take(np.arange(16))
    with tf.device(device):
        with dtype_policy(policy):
            model = build_network(settings, examples.classes)
        stepper = Trainer(model, few, settings)
        losses = [next(stepper.train_epoch(n, np.array([2e-3])))[:, 0].mean() for n in range(15)]
    assert losses[-1] < 0.7 * losses[0]
    assert model.get_layer("block3_conv1").compute_dtype == policy.removeprefix("mixed_")
    assert model.output["main"].dtype == "float32"
    assert (stepper.optimizer is not stepper.adamw) == (policy == "mixed_float16")


def test_xla_takes_the_same_step(examples, settings):
    start, found = None, []
    for xla in (False, True):
        model = build_network(settings.replace(dropout=0), examples.classes)
        model.set_weights(start := start or model.get_weights())
        stepper = Trainer(model, examples, settings.replace(xla=xla))
        found.append(list(stepper.train_epoch(1, np.full(4, 1e-5)))[1][:, 0])
    np.testing.assert_allclose(*found, rtol=0.02, atol=0.01)


def test_best_weights_are_restored_and_every_epoch_is_logged(
    examples, settings, tmp_path, monkeypatch
):
    scores, seen = iter([0.5, 0.9, 0.6]), []

    def validate(stepper, _):
        seen.append(stepper.model.get_weights()[-1])
        return np.array([1.0, next(scores)])

    monkeypatch.setattr(Trainer, "validate", validate)
    network, _ = fit.fit_network(examples, examples, settings, tmp_path)
    assert [(network.get_weights()[-1] == w).all() for w in seen] == [False, True, False]
    events = EventAccumulator(str(tmp_path / "tensorboard")).Reload().Tensors("val_accuracy")
    assert sorted(event.step for event in events) == [1, 2, 3]


def test_the_frozen_stage_leaves_the_backbone_alone(examples, settings, tmp_path):
    model = build_network(settings, examples.classes)
    kernels = [model.get_layer(name).kernel for name in ("block5_conv3", "logits")]
    before = [kernel.numpy() for kernel in kernels]
    fit.fit(model, examples, examples, settings.replace(warmup_epochs=1, epochs=0), tmp_path)
    assert [(k.numpy() == b).all() for k, b in zip(kernels, before, strict=True)] == [True, False]
    assert model.get_layer("block5_conv3").trainable


@pytest.mark.parametrize("fault", ["NaN", "No space left"])
def test_a_fault_in_epoch_2_keeps_epoch_1(examples, settings, tmp_path, monkeypatch, fault):
    report = fit._report

    def full_disk(path, **_):
        path.write_bytes(b"half")
        raise OSError(errno.ENOSPC, "No space left on device")

    def then_break(*arguments):
        report(*arguments)
        if fault == "NaN":
            model.get_layer("logits").bias.assign(np.full(4, np.nan))
        else:
            monkeypatch.setattr(np, "savez", full_disk)

    monkeypatch.setattr(fit, "_report", then_break)
    model = build_network(settings, examples.classes)
    with pytest.raises(OctkerasError, match=fault):
        fit.fit(model, examples, examples, settings, tmp_path)
    kept = Checkpoint.load(tmp_path / "checkpoint.npz")
    assert len(kept.history) == 1
    assert all(np.isfinite(array).all() for array in kept.model)


def test_a_gpus_defaults_train_on_a_cpu_too(examples, settings, tmp_path):
    """XLA and bfloat16 are asked for, in a process that asked for op determinism."""
    settings = settings.replace(xla=True, policy="mixed_bfloat16", width=1 / 16, epochs=2)
    tf.config.experimental.enable_op_determinism()
    _, history = fit_network(examples, examples.sample(4), settings, tmp_path)
    assert history[1]["loss"] < history[0]["loss"]
