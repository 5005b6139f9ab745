import os
import shutil

import pytest

from rlkit_data import write_report

FLAGS = (
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--window-size=1240,1600"),
    *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
)


@pytest.fixture(scope="session")
def browser(tmp_path_factory):
    webdriver = pytest.importorskip("selenium.webdriver")
    chromium, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (chromium and driver):
        pytest.skip("needs chromium and chromedriver on PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    for flag in (*FLAGS, f"--user-data-dir={tmp_path_factory.mktemp('profile')}"):
        options.add_argument(flag)
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        options.add_argument("--no-sandbox")  # As root it does not start otherwise.
    # Given a driver, selenium does not run its manager, which would download one and report on it.
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as opened:
        opened.implicitly_wait(20)
        yield opened


class Page:
    def __init__(self, browser):
        self.run = browser.execute_script
        self.find = lambda selector: browser.find_element("css selector", selector)

    def texts(self, selector):
        return self.run(
            "return [...document.querySelectorAll(arguments[0])].map(e => e.textContent)", selector
        )

    def decision(self):
        return dict(zip(self.texts("#decision dt"), self.texts("#decision dd"), strict=True))

    def pixel(self, canvas, x, y):
        context = f"document.querySelectorAll('canvas')[{canvas}].getContext('2d')"
        return self.run(f"return [...{context}.getImageData({x}, {y}, 1, 1).data]")[:3]


@pytest.fixture
def show(browser, tmp_path):
    """Opens a dataset's report. A script error, or an attempt to load anything, fails the test."""

    def opened(dataset, **options):
        browser.get(write_report(dataset, tmp_path / "report.html", **options).as_uri())
        page = Page(browser)
        page.find("#panels > *")
        return page

    yield opened
    assert [entry for entry in browser.get_log("browser") if entry["level"] == "SEVERE"] == []
