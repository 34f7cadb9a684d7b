import dataclasses
import doctest
import functools
import importlib
import inspect
import re
import shlex
from pathlib import Path

import pytest

import octkeras
from octkeras.cli.arguments import parser
from octkeras.runs.settings import RECIPES

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), ROOT / "saved_models/README.md"]


# deploy/test_client.py runs the one in deployment.md.
@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if "```python" in page.read_text() and page.stem != "deployment"],
    ids=lambda page: page.name,
)
def test_python_examples_run(page, run, tiny, clinic, tmp_path, monkeypatch):
    (tmp_path / "runs").mkdir()
    (tmp_path / "runs/first").symlink_to(run)
    (tmp_path / "scans").symlink_to(clinic)
    (tmp_path / "IM0001").symlink_to(next(clinic.rglob("*.*")))
    monkeypatch.setitem(RECIPES, "davisnet", tiny)
    monkeypatch.chdir(tmp_path)
    small = functools.partial(octkeras.build_davisnet, weights=None, size=64, width=0.125)
    monkeypatch.setattr(octkeras, "build_davisnet", small)
    names = {}
    blocks = re.findall(r"```python\n(.*?)```", page.read_text(), re.S)
    assert blocks
    for block in blocks:
        exec(block, names)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_commands_are_real(page):
    text = page.read_text()
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
    for line in re.findall(r"^octkeras ([a-z]+ [^\n\[#]*[^.\n\[#])(?:#.*)?$", text, re.M):
        assert parser().parse_args(shlex.split(line)).command


def test_every_setting_is_documented():
    text = (ROOT / "docs/settings.md").read_text()
    names = {field.name for field in dataclasses.fields(octkeras.Settings)} - {"recipe"}
    assert {name for name in names if f"`{name}`" not in text} == set()


def test_the_reference_has_every_name_parameter_and_option():
    text = (ROOT / "docs/reference.md").read_text()
    for name in octkeras.__all__:
        public = getattr(octkeras, name)
        parameters = inspect.signature(public).parameters if inspect.isfunction(public) else None
        assert (f"`{name}({', '.join(parameters)})`" if parameters else f"`{name}`") in text
    for name, command in parser()._subparsers._group_actions[0].choices.items():
        [row] = re.findall(rf"^\| `{name}[ `].*", text, re.M)
        options = {a.option_strings[0] for a in command._actions if a.option_strings} - {"-h"}
        assert set(re.findall(r"--[a-z-]+", row)) == options


def test_the_release_has_one_version():
    assert f"## {octkeras.__version__} (" in (ROOT / "CHANGELOG.md").read_text()
    assert f"\nversion: {octkeras.__version__}\n" in (ROOT / "CITATION.cff").read_text()


def test_docstring_examples_hold():
    results = []
    for path in (ROOT / "octkeras").rglob("*.py"):
        if ">>>" in path.read_text():
            name = ".".join(path.relative_to(ROOT).with_suffix("").parts)
            results.append(doctest.testmod(importlib.import_module(name)))
    assert sum(result.attempted for result in results) > 10
    assert sum(result.failed for result in results) == 0
