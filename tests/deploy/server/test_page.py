"""The page in headless Chromium, against a real server."""

import csv
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

BROWSER = shutil.which("chromium") or shutil.which("chromium-browser")
MARKUP = '=<img src=x onerror="alert(1)">.tif'
pytestmark = pytest.mark.skipif(BROWSER is None, reason="there is no chromium on PATH")
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=BROWSER, args=["--disable-quic"])


@pytest.fixture
def visit(browser, start):
    """Open the page of a new server. No script may fail, or meet the content security policy."""
    page, faults = browser.new_page(), []
    page.on("pageerror", lambda error: faults.append(error.message))
    page.on("console", lambda line: "Security Policy" in line.text and faults.append(line.text))

    def open_page(**options):
        page.goto(start(**options))
        return page

    yield open_page
    page.close()
    assert not faults


def add(page, files):
    with page.expect_file_chooser() as chooser:
        page.get_by_role("button", name="Add scans").press("Enter")
    chooser.value.set_files(
        [{"name": name, "mimeType": "", "buffer": content} for name, content in files.items()]
    )


def test_scans_go_from_the_keyboard_to_a_worklist_and_a_csv(visit, tiff):
    page = visit()
    expect(page.get_by_text("not a medical device")).to_be_visible()
    add(page, {MARKUP: tiff("trust"), "bad": b"text", "x": tiff("reject"), "y": tiff("refer")})
    expect(page.locator("#status")).to_have_text("4 files: 1 refer, 1 reject, 1 error, 1 trust.")
    expect(page.get_by_role("option")).to_contain_text(["Refer", "Reject", "Error", "Trust"])
    viewer = page.locator("#viewer")

    for text in ("Cannot rule out NORMAL.", "70.0%", "30.0%", "wet AMD or NORMAL"):
        expect(viewer.get_by_text(text)).to_be_visible()
    assert (
        page.locator("#picture").evaluate("img => img.decode().then(() => img.naturalWidth)") == 48
    )
    page.get_by_role("slider", name="Heatmap").press("Home")
    expect(page.locator("#overlay")).to_have_css("opacity", "0")

    page.keyboard.press("Shift+Tab")
    page.keyboard.press("ArrowDown")
    expect(viewer).to_contain_text("Unlike the training scans")
    expect(page.locator("#picture")).to_be_visible()
    expect(page.locator("#overlay")).to_be_hidden()
    rejected = viewer.inner_text() + page.get_by_role("option", selected=True).inner_text()
    assert not any(text in rejected for text in ("wet AMD", "NORMAL", "%"))

    page.keyboard.press("ArrowDown")
    expect(viewer).to_contain_text("It is not a JPEG")
    expect(page.locator("#picture")).to_be_hidden()

    page.keyboard.press("End")
    expect(page.locator("#name")).to_have_text(MARKUP)
    expect(viewer).to_contain_text("does not mean that the eye is healthy")

    with page.expect_download() as download:
        page.get_by_role("button", name="Download CSV").press("Enter")
    rows = csv.DictReader(download.value.path().read_text().splitlines())
    assert [(row["path"], row["label"]) for row in rows] == [
        ("y", "wet AMD"),
        ("x", ""),
        ("bad", ""),
        (f"'{MARKUP}", "NORMAL"),
    ]


def test_a_volumes_slider_marks_the_frames_that_need_a_look(visit, tiff):
    page = visit()
    add(page, {"volume.tif": tiff("trust", "refer", "trust", "reject", "trust")})
    slider = page.get_by_role("slider", name="Frame")
    expect(slider).to_have_value("1")
    expect(page.locator("#marks span")).to_have_class(
        ["trust", "refer", "trust", "reject", "trust"]
    )
    expect(page.locator("#doubtful-frames")).to_contain_text("Frames 1, 3.")
    for frame in ("3", "1"):
        page.get_by_role("button", name="Next frame needing a look").press("Enter")
        expect(slider).to_have_value(frame)
    slider.press("ArrowRight")
    expect(page.locator("#label")).to_have_text("NORMAL")


def test_a_dropped_folder_is_walked_and_repeated_names_are_told_apart(visit, tiff, tmp_path):
    (folder := tmp_path / "visit" / "left").mkdir(parents=True)
    (folder / "a.tif").write_bytes(tiff("trust"))
    (folder / ".DS_Store").write_bytes(b"text")
    page = visit()
    expect(page.get_by_text("Drop scans")).to_be_visible()
    devtools = page.context.new_cdp_session(page)
    data = {"items": [], "files": [str(folder.parent)], "dragOperationsMask": 1}
    for names in (["visit/left/a.tif"], ["visit/left/a.tif", "visit/left/a.tif (2)"]):
        for kind in ("dragEnter", "dragOver", "drop"):
            devtools.send("Input.dispatchDragEvent", {"type": kind, "x": 99, "y": 99, "data": data})
        expect(page.locator("#worklist bdi")).to_have_text(names)
    page.get_by_role("button", name="Clear").click()
    expect(page.locator("#worklist bdi")).to_have_count(0)


def test_the_page_asks_for_the_token_and_lists_a_file_over_the_limit(visit, tiff):
    page = visit(token="a-token-of-enough-length", upload_bytes=10_000)
    field = page.get_by_label("token")
    field.fill("wrong")
    field.press("Enter")
    expect(page.get_by_role("alert")).to_have_text("That token was not accepted.")
    field.fill("a-token-of-enough-length")
    field.press("Enter")
    add(page, {"small": tiff("trust"), "large": tiff("trust", size=(200, 200))})
    expect(page.locator("#status")).to_have_text("2 files: 1 error, 1 trust.")
    expect(page.locator("#reason")).to_contain_text("over the server's limit")
