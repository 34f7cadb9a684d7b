"""The light install is imitated by hiding every distribution that its requirements do not bring."""

import configparser
import subprocess
import sys
from importlib.metadata import packages_distributions, requires
from pathlib import Path

import pydicom
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[1]
LIGHT = [
    line for line in (ROOT / "requirements-predict.txt").read_text().splitlines() if line[0] != "#"
]


def brought_by(lines):
    wanted = [
        it for it in map(Requirement, lines) if not it.marker or it.marker.evaluate({"extra": ""})
    ]
    return {canonicalize_name(it.name) for it in wanted}.union(
        *(brought_by(requires(it.name) or ()) for it in wanted)
    )


def run_light(statement):
    kept = brought_by(LIGHT) | {"octkeras"}
    hidden = [
        name
        for name, owners in packages_distributions().items()
        if not kept & set(map(canonicalize_name, owners))
    ]
    program = f"import sys; sys.modules.update(dict.fromkeys({hidden}));"
    program += f"from octkeras.cli import main; {statement}"
    return subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)


def test_its_bounds_are_those_of_the_whole_install():
    (config := configparser.ConfigParser()).read(ROOT / "setup.cfg")
    whole = config["options"]["install_requires"] + config["options.extras_require"]["serve"]
    assert set(LIGHT) <= set(whole.splitlines())


def test_the_light_commands_run_and_the_others_say_what_to_install(clinic, tmp_path):
    scans, out = str(clinic / "CNV"), str(tmp_path)
    commands = [
        ["predict", "kermany-compact", scans],
        ["audit", str(clinic)],
        ["monitor", "kermany-compact", scans, "--out", out],
        ["train", scans, "--out", out],
    ]
    done = run_light(f"import octkeras.deploy.server.app; print([main(it) for it in {commands}])")
    assert done.stdout.splitlines()[-1] == "[0, 0, 3, 2]", done.stderr
    assert "run pip install ." in done.stderr.splitlines()[-1]


def test_a_dicom_file_is_read_or_says_which_decoder_to_install():
    samples = Path(pydicom.__file__).parent / "data/test_files"
    files = [str(samples / name) for name in ("SC_rgb_rle.dcm", "SC_rgb_gdcm_KY.dcm")]
    _, plain, compressed = run_light(
        f"main(['predict', 'kermany-compact', *{files}])"
    ).stdout.splitlines()
    assert (",reject," in plain, ",error," in compressed) == (True, True)
    assert "JPEG 2000 Image Compression needs a decoder: pip install imagecodecs" in compressed
