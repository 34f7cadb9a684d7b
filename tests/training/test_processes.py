"""Training as separate processes do it: killed and resumed, and on several devices or workers."""

import json
import os
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack

import numpy as np
import pytest

import octkeras
from octkeras.data.phantoms import write_phantoms
from octkeras.reliability.verdict import classifier_of, load_verdict
from octkeras.runs.folder import Run

SCRIPT = """
import json, logging, sys, octkeras
data, out, settings, devices = sys.argv[1:]
if devices == "2":
    import tensorflow as tf
    [cpu] = tf.config.list_physical_devices("CPU")
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
logging.basicConfig(level=logging.INFO, stream=sys.stdout)
octkeras.train(data, out, **json.loads(settings))
from octkeras.training import hardware
print("replicas", hardware.strategy().num_replicas_in_sync)
"""


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_phantoms(tmp_path_factory.mktemp("few"), patients=80)


def start(data, out, settings, devices=1, **environment):
    command = [sys.executable, "-uc", SCRIPT, data, out, json.dumps(settings), str(devices)]
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": ""} | environment
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment)


def weights(run):
    network = classifier_of(load_verdict(run / "model.keras"))
    return np.concatenate([w.ravel() for w in network.get_weights()])


def test_a_killed_run_resumes_to_the_very_same_weights(data, tiny, tmp_path):
    settings = tiny | {"width": 1 / 16, "test_share": 0, "warmup_epochs": 1, "epochs": 8}
    settings |= {"schedule": "plateau", "plateau_patience": 1}
    with start(data, tmp_path / "killed", settings) as process:
        next(line for line in process.stdout if "fine-tune 3/8" in line)
        process.send_signal(signal.SIGKILL)
    assert not (tmp_path / "killed").exists()

    with pytest.raises(octkeras.OctkerasError, match=r"gamma \(2\.0 to 1\.0\)"):
        octkeras.train(data, tmp_path / "killed", **settings, gamma=1)
    other = write_phantoms(tmp_path / "other", patients=80, seed=5)
    with pytest.raises(octkeras.OctkerasError, match="the scans or their split"):
        octkeras.train(other, tmp_path / "killed", **settings)

    runs = [octkeras.train(data, tmp_path / name, **settings).path for name in ("killed", "whole")]
    np.testing.assert_array_equal(*map(weights, runs))
    resumed, whole = (Run.open(run).history().drop(columns="seconds") for run in runs)
    assert resumed.equals(whole)
    assert whole["learning_rate"].nunique() > 1
    assert not (tmp_path / "killed.partial").exists()


@pytest.fixture(scope="module")
def alone(data, tiny, tmp_path_factory):
    # Replicas draw their own dropout masks, so only a network without dropout can match.
    # One step on all 60 scans: later steps would amplify rounding, as any two trainings do.
    settings = tiny | {"width": 1 / 16, "test_share": 0, "epochs": 1, "dropout": 0}
    settings |= {"learning_rate": 1e-4, "schedule": "plateau", "batch_size": 60}
    folder = tmp_path_factory.mktemp("alone")
    untrained = octkeras.train(data, folder / "start", **settings | {"epochs": 0}).path
    return (
        settings,
        weights(untrained),
        weights(octkeras.train(data, folder / "a", **settings).path),
    )


def assert_same_step(run, alone):
    _, before, expected = alone
    # Adam moves a weight whose gradient is mere rounding by a whole step, so compare the bulk.
    step, gap = np.abs(expected - before), np.abs(weights(run) - expected)
    assert np.mean(gap[step > 0] < 0.02 * 1e-4) > 0.98
    assert np.median(step[step > 0]) > 0.3 * 1e-4


def test_two_devices_match_one(data, alone, tmp_path):
    printed, _ = start(data, tmp_path / "run", alone[0], devices=2).communicate(timeout=300)
    assert "replicas 2" in printed
    assert_same_step(tmp_path / "run", alone)


def test_two_workers_match_one_process_and_only_the_chief_writes(data, alone, tmp_path):
    with ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(2)]
        cluster = {"worker": [f"127.0.0.1:{s.getsockname()[1]}" for s in sockets]}
    with ExitStack() as stack:
        workers = []
        for index in (0, 1):
            config = json.dumps({"cluster": cluster, "task": {"type": "worker", "index": index}})
            workers.append(start(data, tmp_path / f"run{index}", alone[0], TF_CONFIG=config))
            stack.callback(workers[-1].kill)
        for worker in workers:
            assert "replicas 2" in worker.communicate(timeout=300)[0]
            assert worker.returncode == 0
    assert [path.name for path in tmp_path.iterdir()] == ["run0"]
    assert_same_step(tmp_path / "run0", alone)
