"""The dashboard in a real browser."""

import os
import shutil
from typing import Any, Iterator

import pytest
from selenium import webdriver
from selenium.webdriver.chrome.service import Service

from harness import Deployment, Lab, wait_until

FLAGS = """--headless --disable-gpu --disable-quic --no-first-run --no-proxy-server --disable-sync
--disable-background-networking --disable-component-update --window-size=1280,1000"""
HTML_KEY = "<img src=x onerror=document.title='run'></code>&amp;"


class Browser:
    def __init__(self, driver: Any) -> None:
        self.driver = driver

    def each(self, selector: str, field: str = "textContent") -> Any:
        script = f"return [...document.querySelectorAll(arguments[0])].map((e) => e.{field})"
        return self.driver.execute_script(script, selector)

    def wait_for(self, selector: str, text: str) -> None:
        wait_until(lambda: text in "".join(self.each(selector)), f"{text!r} in {selector}")


@pytest.fixture
def browser(lab: Lab) -> Iterator[Browser]:
    options: Any = webdriver.ChromeOptions()
    options.binary_location = str(shutil.which("chromium"))
    as_root = ["--no-sandbox"] if os.geteuid() == 0 else []
    no_names = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    for flag in [*FLAGS.split(), *as_root, no_names, f"--user-data-dir={lab.path('profile')}"]:
        options.add_argument(flag)
    service = Service(str(shutil.which("chromedriver")))
    with webdriver.Chrome(service=service, options=options) as driver:
        yield Browser(driver)


@pytest.mark.deploy(spares=1)
def test_the_dashboard_follows_a_reshard_and_shows_keys_as_text(
    plain: Deployment, browser: Browser
) -> None:
    proxy = plain.add_proxy(admin=True, admin_token="token")
    origin = f"{proxy.config['admin']}/"
    with proxy.client() as client:
        client.pipeline(("SET", f"key{number}", "x" * 1000) for number in range(4000))
    browser.driver.get(f"http://anyone:token@{origin}")
    browser.wait_for("#state", "Healthy")
    assert browser.each("#slots > div") == [shard.address for shard in plain.shards]
    assert len(set(browser.each("#slots > div", "style.background"))) == 3

    with proxy.client() as client:
        client.pipeline([("SET", HTML_KEY, "x" * 70_000), *[("GET", HTML_KEY)] * 500])
    browser.wait_for("#hot-keys", HTML_KEY)
    browser.wait_for("#big", f"GET {HTML_KEY}")
    assert browser.each("main img") == [] and browser.driver.title == "Keyway"

    mover = plain.start_ctl("add", *plain.spares, "--yes", "--max-rate", "100KB")
    browser.wait_for("#state", "Resharding")
    wait_until(lambda: len(browser.each("#slots .moving")), "the moving slots")
    browser.wait_for("#move", f"→ {plain.spares[0]}")
    browser.wait_for("#plan:not([hidden])", "of 4,096 slots moved")
    mover.finish()
    browser.wait_for("#state", "Healthy")
    assert browser.each("#shards td:nth-child(3)") == ["4,096"] * 4
    assert len(browser.each(".chart polyline")) == 4

    plain.shards[0].kill()
    browser.wait_for("#state", "1 of 4 shards down")
    loaded = browser.driver.execute_script("return performance.getEntriesByType('resource')")
    assert loaded and all(origin in entry["name"] for entry in loaded)
    assert browser.driver.get_log("browser") == []

    proxy.stop()
    browser.wait_for("#state", "No answer from the proxy")
