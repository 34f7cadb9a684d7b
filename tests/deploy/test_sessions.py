import numpy as np
import onnxruntime

from octkeras.deploy import sessions


def test_a_scan_gets_the_same_bits_alone_and_in_a_crowd(run, examples):
    graph = sessions.OnnxGraph(run / "model.onnx")
    alone = [graph(scan) for scan in examples.pixels[:, None]]
    for name, together in graph(examples.pixels).items():
        np.testing.assert_array_equal(together, np.concatenate([each[name] for each in alone]))


def test_cuda_is_asked_for_first_where_its_build_is_installed(monkeypatch, capsys):
    offered = ["TensorrtExecutionProvider", "CUDAExecutionProvider", "CPUExecutionProvider"]
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: offered)
    monkeypatch.setattr(onnxruntime, "preload_dlls", lambda: print("Failed to load a library"))
    monkeypatch.setattr(onnxruntime, "InferenceSession", lambda model, options, asked: asked)
    assert sessions.open_session(b"") == [(offered[1], {"use_tf32": "0"}), offered[2]]
    assert capsys.readouterr() == ("", "Failed to load a library\n")
