"""Drives the web page in Chromium. Takes the address of `yarnq ui`, the path of kubectl and a folder for screenshots."""

import http.client
import shutil
import subprocess
import sys

from playwright.sync_api import expect, sync_playwright

address, kubectl, folder = sys.argv[1:]
expect.set_options(timeout=60_000)

connection = http.client.HTTPConnection(address.removeprefix("http://"))
connection.request("GET", "/", headers={"Host": "elsewhere.example"})
assert connection.getresponse().status == 403

with sync_playwright() as playwright:
    page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page(viewport={"width": 1280, "height": 800})
    problems = []
    page.on("dialog", problems.append)
    page.on("pageerror", problems.append)
    page.on("console", problems.append)
    page.on("request", lambda request: request.url.startswith(address) or problems.append(request.url))

    page.goto(address)
    page.keyboard.press("/")
    page.keyboard.type("adhoc")
    expect(page.get_by_role("link", name="serving")).to_have_count(0)
    page.get_by_role("link", name="adhoc").first.press("Enter")
    expect(page.get_by_role("heading", level=1)).to_have_text("root.analytics.adhoc")
    expect(page.get_by_text("<img src=x onerror=alert(1)>").first).to_be_visible()
    expect(page.locator("img")).to_have_count(0)
    expect(page.get_by_text("UserLimit").first).to_be_visible()

    expect(page.locator(".lead")).to_contain_text("7 running, 2 waiting")
    subprocess.run([kubectl, "delete", "pod", "hostile"], check=True)
    expect(page.locator(".lead")).to_contain_text("6 running, 2 waiting")

    for scheme in ["light", "dark"]:
        page.emulate_media(color_scheme=scheme)
        for name, path in [("queues", "/"), ("queue", "/queues/root.eng.training"), ("nodes", "/nodes")]:
            page.goto(address + path)
            page.screenshot(path=f"{folder}/{name}-{scheme}.png", full_page=True)
    expect(page.get_by_text("a100-1")).to_be_visible()
    assert not problems, problems
