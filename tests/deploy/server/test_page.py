"""The page in headless Chromium, against a real server."""

import csv
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from octkeras.data.listing import list_dataset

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


def items(page):
    return page.get_by_role("listbox").get_by_role("option")


def drop(page, folder):
    expect(page.get_by_role("button", name="Add scans")).to_be_visible()
    devtools = page.context.new_cdp_session(page)
    data = {"items": [], "files": [str(folder)], "dragOperationsMask": 1}
    for kind in ("dragEnter", "dragOver", "drop"):
        devtools.send("Input.dispatchDragEvent", {"type": kind, "x": 99, "y": 99, "data": data})


def download(page, name):
    with page.expect_download() as started:
        page.get_by_role("button", name=name).press("Enter")
    return started.value.path().read_text()


def table(text):
    return list(csv.DictReader(text.splitlines()))


def test_scans_go_from_the_keyboard_to_a_worklist_and_a_csv(visit, tiff):
    page = visit()
    expect(page.get_by_text("not a medical device")).to_be_visible()
    add(page, {MARKUP: tiff("trust"), "bad": b"text", "x": tiff("reject"), "y": tiff("refer")})
    expect(items(page)).to_contain_text(["Refer", "Reject", "Error", "Trust"])
    viewer = page.locator("#viewer")
    for text in ("Could be wet AMD or normal.", "70.0%", "30.0%"):
        expect(viewer.get_by_text(text, exact=True)).to_be_visible()
    page.get_by_role("slider", name="Heatmap").press("Home")
    expect(page.locator("#overlay")).to_have_css("opacity", "0")

    items(page).first.press("ArrowDown")
    expect(page.locator("#label")).to_have_text("No diagnosis")
    expect(page.locator("#picture")).to_be_visible()
    expect(page.locator("#overlay")).to_be_hidden()
    expect(page.locator("#diagnosis")).to_be_hidden()
    page.keyboard.press("ArrowDown")
    expect(viewer).to_contain_text("It is not a JPEG")
    page.keyboard.press("End")
    expect(page.locator("#name")).to_have_text(MARKUP)

    rows = table(download(page, "Download CSV by scan"))
    labels = {"y": "wet AMD", "x": "", "bad": "", f"'{MARKUP}": "NORMAL"}
    assert {row["path"]: row["label"] for row in rows} == labels


def test_a_dropped_export_opens_on_its_finding_and_its_labels_are_data(visit, tiff, tmp_path):
    for eye, sick in {"left": (), "right": (9, 10)}.items():
        (folder := tmp_path / "visit" / eye).mkdir(parents=True)
        (folder / "Thumbs.db").write_bytes(b"text")
        for number in range(12):
            (folder / f"{number}.tif").write_bytes(tiff("disease" if number in sick else "trust"))
    drop(page := visit(), tmp_path / "visit")
    expect(page.locator("#status")).to_have_text("2 eyes: 1 with a finding, 1 trusted as healthy.")
    expect(items(page)).to_contain_text(["Findingwet AMD · 12 framesvisit/right", "TrustNORMAL"])
    expect(page.get_by_role("slider", name="Frame")).to_have_value("9")
    expect(page.locator("#strip i").nth(10)).to_have_attribute("title", "Frame 10: wet AMD")

    items(page).first.focus()
    for key in ("c", "ArrowLeft", "1", "Shift+C"):
        page.keyboard.press(key)
    (tmp_path / "frames.csv").write_text(download(page, "Download frame labels"))
    frames = list_dataset(tmp_path / "frames.csv")
    assert [Path(path).name for path in frames["path"]] == ["8.tif", "9.tif"]
    assert frames["chosen"].all()
    (tmp_path / "eyes.csv").write_text(download(page, "Download eye labels"))
    assert list_dataset(tmp_path / "eyes.csv")["of_eye"].tolist() == [True] * 12

    page.get_by_label("Find by name").fill("left/11")
    expect(items(page)).to_have_count(1)
    expect(page.locator("#frame-name")).to_have_text("Frame 11 · 11.tif")
    page.get_by_label("Find by name").fill("")
    page.get_by_label("List", exact=True).select_option("scans")
    page.get_by_label("Class").select_option("wet AMD")
    expect(items(page)).to_have_count(2)
    for width in (390, 768):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") == width


def test_clear_and_reload_ask_first(visit, tiff):
    page, asked = visit(), []
    page.on("dialog", lambda dialog: (asked.append(dialog.type), dialog.dismiss()))
    add(page, {"a": tiff("trust")})
    expect(items(page)).to_have_count(1)
    page.get_by_role("button", name="Clear").click()
    with page.expect_event("dialog"):
        page.evaluate("setTimeout(() => location.reload())")
    expect(items(page)).to_have_count(1)
    assert asked == ["confirm", "beforeunload"]


def test_a_server_that_stops_and_comes_back_with_another_model_is_told(visit, start, tiff):
    page, token = visit(), "a-token-of-enough-length"
    add(page, {"first": tiff("trust")})
    expect(items(page)).to_have_count(1)
    page.route("**/*", lambda route: route.abort())
    add(page, {"second": tiff("trust")})
    expect(page.get_by_role("alert")).to_contain_text("does not answer")

    old, new = page.url.rstrip("/"), start(token=token, architecture="other").rstrip("/")
    page.unroute("**/*")

    def forward(route):
        url, headers = route.request.url.replace(old, new), route.request.headers | {"origin": new}
        route.fulfill(response=route.fetch(url=url, headers=headers))

    page.route("**/*", forward)
    page.get_by_role("button", name="Try again").click()
    expect(page.get_by_role("alert")).to_contain_text("another token")
    page.get_by_label("Token").fill(token)
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("another model")
    page.get_by_role("button", name="Go on with this model").click()
    expect(items(page)).to_contain_text(["earlier modelfirst", "NORMALsecond"])
    assert len({row["model"] for row in table(download(page, "Download CSV by eye"))}) == 2


def test_the_page_asks_for_the_token_and_lists_a_file_over_the_limit(visit, tiff):
    page = visit(token="a-token-of-enough-length", upload_bytes=10_000)
    field = page.get_by_label("token")
    field.fill("wrong")
    field.press("Enter")
    expect(page.get_by_role("alert")).to_have_text("That token was not accepted.")
    field.fill("a-token-of-enough-length")
    field.press("Enter")
    add(page, {"small": tiff("trust"), "large": tiff("trust", size=(200, 200))})
    expect(page.locator("#status")).to_have_text("2 eyes: 1 unreadable, 1 trusted as healthy.")
    expect(page.locator("#reason")).to_contain_text("over the server's limit")
