import base64
import io
import json
import subprocess
import sys
from dataclasses import replace
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from octkeras.attribution.faithfulness import faithfulness
from octkeras.contract import NOTICE, Decision, Reason
from octkeras.evaluation.formatting import percent
from octkeras.evaluation.gallery import Gallery, Picture, write_gallery
from octkeras.evaluation.report import summary_lines, write_report

pytestmark = pytest.mark.filterwarnings("error")

AWKWARD = ("<script>x</script>", r"$\frac$", "_hidden", "黄斑水肿", "items", *"FGHIJ")


class Page(HTMLParser):
    """A page's tags, links, visible text and images."""

    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.images, self.text = set(), [], {}, ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.links += [value for name, value in attrs if name in ("src", "href")]
        if tag == "img":
            self.images[dict(attrs)["alt"]] = base64.b64decode(dict(attrs)["src"].split(",")[1])

    def handle_data(self, data):
        self.text += data

    def lettering(self, figure):
        return {text.strip() for text in ElementTree.fromstring(self.images[figure]).itertext()}


@pytest.fixture(scope="module")
def full(simulate, tmp_path_factory):
    """A report with ten awkward class names and every optional part."""
    rng, folder = np.random.default_rng(0), tmp_path_factory.mktemp("report") / "new"
    scans, maps = rng.integers(256, size=(3, 16, 16, 1), dtype=np.uint8), rng.random((3, 4, 4))
    curves = ("loss", "accuracy", "val_loss", "val_accuracy", "learning_rate", "seconds")
    evidence = simulate(
        AWKWARD,
        ood_outputs=simulate(scans=20).outputs,
        history=pd.DataFrame({"epoch": [1, 2], "stage": ["a", "b"]} | dict.fromkeys(curves, 0.5)),
        faithfulness=faithfulness(lambda x: x[:, 0, :2, 0] / 255, scans, [0] * 3, {"CAM": maps}),
        attention=(np.arange(3), maps),
        softmax_logits=rng.random((240, 10)),
        galleries=[Gallery("Errors", "Look.", [Picture(scans[0, ..., 0], '"><iframe>.png')])],
        notes=("Leakage was not checked.",),
        omitted=("Score-CAM runs on request.",),
        title="<b>Clinic</b>",
    )
    return write_report(evidence, folder), Page(folder / "report.html"), folder


def test_the_folder_holds_the_metrics_and_the_page_alone(full):
    metrics, _, folder = full
    assert {path.name for path in folder.iterdir()} == {"metrics.json", "report.html"}
    assert json.loads((folder / "metrics.json").read_text()) == metrics


def test_the_page_opens_with_the_summary_and_says_what_it_left_out(full):
    metrics, page, _ = full
    opening = page.text[: page.text.index("Classification")]
    for line in (NOTICE, "Leakage was not checked.", *summary_lines(metrics)):
        assert line in opening
    for phrase in ("Score-CAM runs on request.", "out of reach", "McNemar", "ROAD", "AUROC"):
        assert phrase in page.text


def test_the_page_makes_no_outside_request(full):
    _, page, _ = full
    assert len(page.images) == 10
    assert all(link.startswith(("data:", "#")) for link in page.links)
    assert "url(" not in page.text


def test_names_stay_text_in_tables_and_figures(full):
    _, page, _ = full
    assert not page.tags & {"script", "iframe"}
    assert all(name in page.text for name in (*AWKWARD, "<b>Clinic</b>"))
    for figure in ("ROC curves", "Decisions by class", "Reliability diagrams"):
        assert set(AWKWARD) <= page.lettering(figure)


def all_rejected(simulate):
    evidence = simulate(("A", "B"), scans=12)
    verdict = {
        "decision": np.full(12, Decision.REJECT),
        "reason": np.full(12, Reason.UNLIKE_TRAINING),
    }
    return replace(evidence, outputs={**evidence.outputs, **verdict})


def featureless(simulate):
    evidence = simulate(("A", "B"), scans=12)
    flat = {
        name: 0 * evidence.outputs[name] for name in ("mutual_information", "mc_std", "heatmap")
    }
    return replace(evidence, outputs={**evidence.outputs, **flat})


@pytest.mark.parametrize(
    ("make", "phrase"),
    [
        (lambda simulate: simulate(("A", "B"), skill=30), "with 0 errors"),
        (lambda simulate: simulate(("A", "B"), scans=1), "1 scan from 1 patient"),
        (lambda simulate: simulate(("A", "B", "C"), labels=("A", "B")), "no such scan: C"),
        (lambda simulate: simulate(labels=("NEW",), scans=6), "no class for NEW"),
        (all_rejected, "100% rejected"),
        (featureless, "n/a"),
    ],
    ids=["no errors", "one scan", "absent class", "only unknown", "all rejected", "blank maps"],
)
def test_thin_data_still_make_a_page(simulate, tmp_path, make, phrase):
    write_report(make(simulate), tmp_path)
    text = Page(tmp_path / "report.html").text
    assert phrase in text
    assert not {"nan", "nan%", "None"} & set(text.split())


def test_gallery_keeps_a_plot_lossless_and_survives_an_undecodable_name(tmp_path):
    plot = np.random.default_rng(0).integers(256, size=(8, 30, 3), dtype=np.uint8)
    pictures = [Picture(plot, "plot", wide=True), Picture(plot[..., 0], "scan-\udcff.png")]
    write_gallery(tmp_path / "index.html", "Maps", [Gallery("CAMs", "Look.", pictures)])
    page = Page(tmp_path / "index.html")
    assert np.array_equal(Image.open(io.BytesIO(page.images["plot"])), plot)
    assert Image.open(io.BytesIO(page.images["scan-?.png"])).size == (30, 8)
    assert NOTICE in page.text


def test_one_error_is_never_rounded_to_perfection():
    assert [percent(x) for x in (1, 0.9999, 0.0001, 0)] == ["100%", ">99.9%", "<0.1%", "0%"]


def test_the_report_imports_neither_keras_nor_pyplot():
    code = "import sys, octkeras.evaluation.report; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"keras", "tensorflow", "matplotlib.pyplot"} & set(loaded)
