import shutil

import numpy as np
import onnx
import pytest

import octkeras
from octkeras.contract import OUTPUTS
from octkeras.deploy import export
from octkeras.deploy.sessions import open_session
from octkeras.runs.folder import Run


@pytest.fixture(scope="module")
def int8(run, tmp_path_factory):
    return octkeras.export(run, tmp_path_factory.mktemp("int8") / "m.onnx", precision="int8").path


def test_keras_and_onnx_agree_alone_and_in_any_batch(run, examples):
    expected = octkeras.load(run / "model.keras").graph(examples.pixels)
    session = open_session(run / "model.onnx")
    for size in (1, 5, 64):
        results = [session.run(OUTPUTS, {"scan": batch}) for batch in examples.batches(size)]
        found = dict(zip(OUTPUTS, map(np.concatenate, zip(*results, strict=True)), strict=True))
        np.testing.assert_allclose(found["probabilities"], expected["probabilities"], atol=1e-4)
        np.testing.assert_allclose(found["ood_score"], expected["ood_score"], rtol=1e-3)
        for name in ("decision", "reason", "prediction_set"):
            np.testing.assert_array_equal(found[name], expected[name])
    assert len(set(expected["decision"])) > 1


@pytest.mark.parametrize("which", ["fp32", "int8"])
def test_the_file_is_standard_onnx_with_one_input(run, int8, which):
    model = onnx.load(int8 if which == "int8" else run / "model.onnx")
    onnx.checker.check_model(model, full_check=True)
    assert [(x.name, x.type.tensor_type.elem_type) for x in model.graph.input] == [("scan", 2)]
    assert tuple(x.name for x in model.graph.output) == (
        *OUTPUTS,
        "attention_cbam1",
        "attention_cbam2",
    )
    assert {node.domain for node in model.graph.node} == {""}


def test_model_files_hold_no_path_or_patient(run, int8, phantoms):
    for path in (run / "model.onnx", run / "model.keras", int8):
        content = path.read_bytes()
        for secret in (phantoms.name, run.parent.name, "CNV-", "site-packages", "/tmp"):
            assert secret.encode() not in content, (path.name, secret)


def test_int8_keeps_the_labels_and_has_thresholds_of_its_own_features(run, int8):
    split = Run.open(run).split().query("split in ('validation', 'calibration')")
    exact, reduced = (octkeras.load(model) for model in (run, int8))
    a, b = (predictor.predict(list(split["path"])) for predictor in (exact, reduced))
    assert (a.filter(like="p_").idxmax(axis=1) == b.filter(like="p_").idxmax(axis=1)).mean() >= 0.98
    threshold = reduced.metadata.fitted.ood_threshold
    assert threshold != exact.metadata.fitted.ood_threshold
    assert np.isclose(b["ood_score"], threshold, rtol=1e-4).any()


def test_moved_scans_are_found_by_their_pixels_and_changed_ones_refused(run, phantoms, tmp_path):
    moved = shutil.copytree(phantoms, tmp_path / "moved")
    half = octkeras.export(run, tmp_path / "fp16.onnx", precision="fp16", data=moved).path
    assert half.stat().st_size < 0.8 * (run / "model.onnx").stat().st_size
    lost = Run.open(run).split().query("split == 'calibration'")["path"].iloc[0]
    (moved / lost.removeprefix(f"{phantoms}/")).unlink()
    with pytest.raises(octkeras.OctkerasError, match=r"1 of the run's .* missing or changed"):
        octkeras.export(run, tmp_path / "no.onnx", precision="int8", data=moved)


def test_a_bare_file_cannot_change_precision(run, phantoms, tmp_path):
    with pytest.raises(octkeras.OctkerasError, match="needs a run folder"):
        octkeras.export(run / "model.keras", tmp_path / "m.onnx", precision="int8", data=phantoms)


def test_an_export_that_disagrees_with_keras_is_not_kept(run, tmp_path, monkeypatch):
    convert = export.join

    def faulty(trunk, tail):
        model = convert(trunk, tail)
        kernel = max(model.graph.initializer, key=lambda tensor: len(tensor.raw_data))
        kernel.raw_data = bytes(len(kernel.raw_data))
        return model

    monkeypatch.setattr(export, "join", faulty)
    with pytest.raises(octkeras.OctkerasError, match="differs from Keras"):
        octkeras.export(run, tmp_path / "m.onnx")
    assert not list(tmp_path.iterdir())


def test_a_newer_format_is_refused(run, tmp_path):
    model = onnx.load(run / "model.onnx")
    entry = model.metadata_props[0]
    entry.value = entry.value.replace('"format_version": 1', '"format_version": 2')
    onnx.save(model, tmp_path / "new.onnx")
    with pytest.raises(octkeras.OctkerasError, match=r"new\.onnx has format version 2.*Upgrade"):
        octkeras.load(tmp_path / "new.onnx")


def test_a_precision_that_spoils_the_labels_is_refused(run, tmp_path, monkeypatch):
    def ruined(trunk, *_):
        copy = onnx.ModelProto.FromString(trunk.SerializeToString())
        kernel = max(copy.graph.initializer, key=lambda tensor: len(tensor.raw_data))
        kernel.raw_data = bytes(len(kernel.raw_data))
        return copy

    monkeypatch.setattr("octkeras.deploy.calibration.with_precision", ruined)
    with pytest.raises(octkeras.OctkerasError, match="that were right turn wrong"):
        octkeras.export(run, tmp_path / "m.onnx", precision="int8")
