"""The web page in headless Chromium, against a two-node server with the model of tests/support/scripted_model.h."""

import base64
import json
import re
import shutil
import subprocess
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import pytest
from nodes import BUILD, Site, two_nodes
from playwright.sync_api import Browser, Locator, Page, expect, sync_playwright

SLOWLY = ("--emulate-link", "20ms,1gbit", "--speculate", "off")
DRAW = """(size) => {
  const canvas = Object.assign(document.createElement("canvas"), { width: size, height: size });
  const pixels = new ImageData(size, size);
  pixels.data.forEach((_, index) => (pixels.data[index] = index % 4 === 3 ? 255 : 1e4 * Math.sin(index) & 255));
  canvas.getContext("2d").putImageData(pixels, 0, 0);
  return canvas.toDataURL().split(",")[1];
}"""
PASTE = """(target, file) => {
  const clipboardData = new DataTransfer();
  const bytes = Uint8Array.from(atob(file), (letter) => letter.charCodeAt());
  clipboardData.items.add(new File([bytes], "a.png", { type: "image/png" }));
  target.dispatchEvent(new ClipboardEvent("paste", { clipboardData }));
}"""

expect.set_options(timeout=30_000)

Open = Callable[..., Site]


@pytest.fixture(scope="module")
def models(tmp_path_factory: pytest.TempPathFactory) -> Path:
    folder = tmp_path_factory.mktemp("models")
    subprocess.run([BUILD / "tests/write_scripted_model", folder], check=True)
    return folder


@pytest.fixture(scope="module")
def browser() -> Iterator[Browser]:
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def page(browser: Browser) -> Iterator[Page]:
    """Fails the test on a script error, an alert, a breach of the policy or a request to another host."""
    page = browser.new_page()
    faults: list[str] = []
    hosts: set[str] = set()
    page.on("pageerror", lambda error: faults.append(error.message))
    page.on("dialog", lambda dialog: faults.append(dialog.message))
    page.on("console", lambda line: faults.append(line.text) if "Content Security Policy" in line.text else None)
    page.on("request", lambda request: hosts.update(re.findall(r"^https?://([^/]+)", request.url)))
    yield page
    page.close()
    assert faults == []
    assert len(hosts) == 1


@pytest.fixture
def open_site(models: Path, page: Page) -> Iterator[Open]:
    """Starts a worker and a server with the given flags, and opens the page."""
    with ExitStack() as cleanup:

        def open_with(*flags: str | Path) -> Site:
            site = cleanup.enter_context(two_nodes("--model", models / "model.gguf", *flags))
            page.goto(f"http://{site.server.address}/")
            return site

        yield open_with


def send(page: Page, text: str) -> dict[str, Any]:
    """Returns the body of the first request that the message makes."""
    page.get_by_label("Message").fill(text)
    with page.expect_request("**/v1/chat/completions") as request:
        page.keyboard.press("Enter")
    return dict(json.loads(request.value.post_data or ""))


def ask(page: Page, text: str) -> Locator:
    """Returns the finished turn."""
    turn = page.locator(".turn").nth(page.locator(".turn").count())
    send(page, text)
    expect(turn).to_have_attribute("aria-busy", "false")
    return turn


def test_a_chat_sends_its_history_and_settings(page: Page, open_site: Open) -> None:
    open_site()
    page.get_by_role("button", name="Settings").click()
    page.get_by_label("System prompt").fill("Be brief")
    page.get_by_label("Temperature").fill("0")
    turn = ask(page, "Grüß dich")
    expect(turn.locator(".answer")).to_have_text("Hello there.")
    expect(turn.locator(".note")).to_contain_text("3 tokens")
    body = send(page, "Again")
    assert body["temperature"] == 0
    assert [message["content"] for message in body["messages"]] == ["Be brief", "Grüß dich", "Hello there.", "Again"]
    expect(page.locator(".note").last).to_contain_text("22 cached")

    page.get_by_role("button", name="New chat").click()
    expect(page.locator(".turn")).to_have_count(0)
    assert [message["content"] for message in send(page, "Anew")["messages"]] == ["Be brief", "Anew"]


def test_what_is_said_stays_text(page: Page, open_site: Open) -> None:
    open_site()
    turn = ask(page, "<b>Hi</b>")
    expect(turn.locator(".question")).to_have_text("<b>Hi</b>")
    expect(turn.locator(".answer")).to_contain_text("<img src=x onerror=alert(1)> is bold code")
    expect(turn.locator("pre")).to_have_text("<script>alert(2)</script>")
    expect(turn.locator("strong")).to_have_text("bold")
    expect(turn.locator("b, img, script")).to_have_count(0)


def test_the_policy_allows_only_the_pages_own_script_and_no_frame(page: Page, open_site: Open) -> None:
    open_site()
    policy = page.request.get(page.url).headers["content-security-policy"]
    assert "default-src 'none'" in policy
    assert "frame-ancestors 'none'" in policy
    assert "unsafe" not in policy


def test_reasoning_is_folded_away(page: Page, open_site: Open) -> None:
    open_site()
    turn = ask(page, "Why?")
    expect(turn.locator(".answer")).to_have_text("Yes!")
    expect(turn.get_by_text("Let me see.")).to_be_hidden()
    turn.get_by_text("Reasoning").press("Enter")
    expect(turn.get_by_text("Let me see.")).to_be_visible()


def test_stopping_keeps_what_was_said_and_frees_the_cluster(page: Page, open_site: Open) -> None:
    open_site(*SLOWLY)
    for control, key in ((page.get_by_role("button", name="Stop"), "Space"), (page.get_by_label("Message"), "Escape")):
        send(page, "Sing*")
        expect(page.locator("#summary")).to_contain_text("1 running")
        expect(page.locator(".answer").last).to_contain_text("la la")
        control.press(key)
        expect(page.locator(".turn").last.locator(".note")).to_have_text("Stopped")
        expect(page.locator("#summary")).to_contain_text("0 running")
    assert send(page, "Thanks")["messages"][1]["content"].startswith("la la")


def test_the_end_of_a_long_answer_stays_in_view(page: Page, open_site: Open) -> None:
    page.set_viewport_size({"width": 400, "height": 400})
    open_site()
    for text in ("Hi", "Hi", "Hi", "Sing*"):
        expect(ask(page, text).locator(".note")).to_be_in_viewport()
    expect(page.locator(".note").last).to_contain_text("tokens/s")


def test_a_full_context_drops_the_oldest_turns(page: Page, open_site: Open) -> None:
    open_site("--max-seq-len", "100")
    for _ in range(2):
        ask(page, "a" * 39)
    expect(ask(page, "a" * 39)).to_contain_text("no longer sees the oldest turn")
    expect(page.locator(".forgotten")).to_have_count(1)
    expect(ask(page, "Sing*").locator(".note")).to_contain_text("The context is full")
    expect(ask(page, "Go on").locator(".answer")).to_have_text("Hello there.")


def test_a_message_that_is_too_long_is_given_back_and_nothing_is_lost(page: Page, open_site: Open) -> None:
    open_site("--max-seq-len", "100")
    ask(page, "One")
    send(page, "a" * 200)
    expect(page.get_by_role("alert")).to_contain_text("202 tokens")
    expect(page.get_by_label("Message")).to_have_value("a" * 200)
    assert len(send(page, "Two")["messages"]) == 3


def test_the_key_is_asked_for_until_it_is_right(page: Page, open_site: Open) -> None:
    open_site("--api-key", "sesame")
    page.get_by_role("button", name="Cancel").click()
    page.get_by_role("button", name="Enter the API key").click()
    key = page.get_by_label("API key", exact=True)
    key.fill("wrong")
    key.press("Enter")
    expect(page.get_by_text("refused that key")).to_be_visible()
    key.fill("sesame")
    key.press("Enter")
    expect(page.locator(".node")).to_have_count(2)
    page.reload()
    expect(ask(page, "Hi").locator(".answer")).to_have_text("Hello there.")


def test_images_are_attached_or_pasted(page: Page, open_site: Open, models: Path, tmp_path: Path) -> None:
    open_site("--mmproj", models / "mmproj.gguf")
    small = page.evaluate(DRAW, 40)
    (tmp_path / "large.png").write_bytes(base64.b64decode(page.evaluate(DRAW, 700)))
    (tmp_path / "notes.png").write_text("no image")
    with page.expect_file_chooser() as chooser:
        page.get_by_role("button", name="Image").click()
    chooser.value.set_files([tmp_path / "large.png", tmp_path / "notes.png"])
    expect(page.get_by_role("alert")).to_contain_text("notes.png cannot be read")
    for _ in range(2):
        page.get_by_label("Message").evaluate(PASTE, small)
    expect(page.get_by_label("Remove image")).to_have_count(3)
    page.get_by_label("Remove image").last.click()

    redrawn, pasted, _ = send(page, "Look")["messages"][0]["content"]
    assert redrawn["image_url"]["url"].startswith("data:image/jpeg;base64,")
    assert pasted["image_url"]["url"] == f"data:image/png;base64,{small}"
    expect(page.locator(".answer")).to_have_text("Hello there.")


def test_a_model_without_vision_takes_no_image(page: Page, open_site: Open) -> None:
    open_site()
    expect(page.locator(".node")).to_have_count(2)
    expect(page.get_by_role("button", name="Image")).to_be_hidden()
    page.get_by_label("Message").evaluate(PASTE, page.evaluate(DRAW, 40))
    expect(page.get_by_role("alert")).to_contain_text("cannot see images")


def test_the_cluster_view_follows_work_and_losses(page: Page, open_site: Open) -> None:
    site = open_site(*SLOWLY)
    expect(page.locator(".node h3")).to_have_text(["root", site.worker.address])
    expect(page.locator(".share")).to_have_text([re.compile(r"^[45]\d%$")] * 2)
    expect(page.locator(".memory").last).to_have_text(re.compile(r"^\d+ MB of [\d.]+ [MG]B$"))
    expect(page.locator(".wait").last).to_have_text("0% now · 0.0 s in all")
    send(page, "Sing*")
    expect(page.locator(".wait").last).to_have_text(re.compile(r"^[1-9]\d*% now"))
    page.keyboard.press("Escape")
    expect(page.locator("#summary")).to_contain_text("0 running")

    site.worker.process.kill()
    expect(page.locator(".share")).to_have_text(["100%"])
    site.server.process.kill()
    expect(page.locator("#failure")).to_have_text("The server cannot be reached.")
    send(page, "Anyone there")
    expect(page.get_by_role("alert")).to_have_text("The server cannot be reached.")
    expect(page.get_by_label("Message")).to_have_value("Anyone there")


def test_only_a_node_with_a_gpu_shows_its_memory(page: Page, open_site: Open) -> None:
    open_site()
    state = page.request.get(page.url + "cluster").json()
    state["nodes"][1] |= {"gpu_memory_bytes": 3 << 30, "free_gpu_memory_bytes": 8 << 30}
    page.route("**/cluster", lambda route: route.fulfill(json=state))
    expect(page.locator(".gpu-memory:visible")).to_have_text(["3.0 GB of 8.0 GB"])


def test_a_phone_shows_the_chat_or_the_cluster_within_its_width(page: Page, open_site: Open) -> None:
    page.set_viewport_size({"width": 340, "height": 640})
    open_site()
    ask(page, "x" * 200 + ">")
    expect(page.locator("aside")).to_be_hidden()
    assert page.evaluate("[document.documentElement, scroller].every((box) => box.scrollWidth <= 340)")
    page.get_by_role("button", name="Cluster").click()
    expect(page.locator(".node").first).to_be_visible()
    expect(page.locator("main")).to_be_hidden()
