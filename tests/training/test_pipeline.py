import keras
import numpy as np
import pytest

from octkeras.data.examples import Examples
from octkeras.runs.settings import Settings
from octkeras.training import augmentation, schedule
from octkeras.training.pipeline import training_batches


def flat(counts):
    """Scans whose every pixel is 100 times their class index."""
    labels = np.repeat(np.arange(len(counts)), counts)
    pixels = (
        np.ones((len(labels), 16, 16, 1), np.uint8) * np.uint8(100 * labels)[:, None, None, None]
    )
    return Examples.of(
        pixels, labels=labels, patients=range(len(labels)), classes="abc"[: len(counts)]
    )


def epoch(*arguments):
    scans, labels = zip(*training_batches(*arguments).as_numpy_iterator(), strict=True)
    return np.array(scans), np.array(labels)


def test_cutmix_label_weight_equals_the_pasted_area():
    scans, labels = epoch(flat([64, 64]), Settings(augmentation="none", cutmix=1.0), 1)
    assert ((labels > 0) & (labels < 1)).any()
    np.testing.assert_allclose((scans == 100).mean(axis=(2, 3, 4)), labels[..., 1], atol=1e-6)


def test_an_epoch_holds_each_scan_once_and_the_rarest_class_twice():
    doubled = flat([40, 4, 16]).with_minority_doubled()
    _, labels = epoch(doubled, Settings(), 1)
    assert labels.sum(axis=(0, 1)).tolist() == [40, 8, 16]
    assert flat([10, 9]).with_minority_doubled().counts().tolist() == [10, 9]


@pytest.mark.parametrize("kind", ["paper", "scanners"])
def test_batches_depend_on_seed_and_epoch_but_not_on_sharding(examples, kind):
    settings = Settings(augmentation=kind, cutmix=0.5)
    whole, _ = epoch(examples, settings, 3)
    halves = [epoch(examples, settings, 3, (shard, 2))[0] for shard in (0, 1)]
    np.testing.assert_array_equal(np.concatenate(halves, axis=1), whole)
    assert (epoch(examples, settings, 4)[0] != whole).any()
    assert (epoch(examples, settings.replace(seed=1), 3)[0] != whole).any()


def test_paper_augmentation_has_the_papers_brightness_noise_and_angle():
    rng, grey = np.random.default_rng(0), np.full((64, 64), 100, np.uint8)
    centres = np.array([augmentation.paper(grey, rng)[16:48, 16:48] for _ in range(300)])
    assert 83 < centres.mean((1, 2)).min() < 88 < 112 < centres.mean((1, 2)).max() < 117
    assert centres.std((1, 2)).mean() == pytest.approx(0.02 * 255, rel=0.05)
    line = np.zeros((101, 101), np.uint8)
    line[50] = 255
    rises = [augmentation.paper(line, rng)[:, 90].argmax() - 50 for _ in range(300)]
    assert max(rises) == -min(rises) == round(40 * np.tan(np.radians(10)))


def history(*accuracies):
    return [{"val_accuracy": accuracy, "val_loss": 1.0} for accuracy in accuracies]


def test_rate_halves_on_the_fourth_flat_epoch_as_in_pytorch_and_training_stops_after_seven():
    rows, settings = history(0.5, 0.9, *[0.8] * 7), Settings()
    rates = [schedule.learning_rates(rows[:n], settings, 1)[0] for n in range(10)]
    assert rates == [5e-4] * 6 + [2.5e-4] * 4
    assert [schedule.should_stop(rows[:n], settings) for n in (8, 9)] == [False, True]
    assert schedule.best_epoch(rows, settings) == 1


def test_cosine_schedule_equals_keras_cosine_decay():
    settings = Settings(schedule="cosine", epochs=10, learning_rate=1.0)
    found = np.concatenate([schedule.learning_rates([{}] * n, settings, 5) for n in range(10)])
    reference = keras.optimizers.schedules.CosineDecay(0.0, 45, warmup_target=1.0, warmup_steps=5)
    np.testing.assert_allclose(found, [reference(step + 0.5) for step in range(50)], atol=1e-6)


@pytest.mark.parametrize("depth", [12, 50, 85])
def test_scanner_augmentation_keeps_the_retina_in_view_beside_a_white_margin(depth):
    scan, rng = np.zeros((100, 100), np.uint8), np.random.default_rng(0)
    scan[:5], scan[depth - 3 : depth + 3] = 255, 150
    middles = np.array([augmentation._reframe(scan, rng)[:, 50] for _ in range(100)])
    assert (abs(middles[:, 25:70].astype(int) - 150) < 20).any(axis=1).all()


def test_no_autotuner_runs_as_its_thread_can_hang_an_epochs_end(examples):
    batches = training_batches(examples, Settings(), 1).rebatch(32)
    assert batches.options().autotune.enabled is False
