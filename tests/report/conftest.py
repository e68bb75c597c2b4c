import os
import shutil

import pytest

import semlat
from semlat.report.explainer import Explainer

CHROMIUM_FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--window-size=1400,900",
]


@pytest.fixture(scope="session")
def accounts(demo_lattices):
    return Explainer(semlat.Rescorer()).explain(demo_lattices)


@pytest.fixture(scope="module")
def browser(require_dependency):
    chromium = shutil.which("chromium")
    driver = shutil.which("chromedriver")
    require_dependency(chromium and driver, "chromium and chromedriver are not on PATH")
    from selenium import webdriver

    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    is_root = hasattr(os, "geteuid") and os.geteuid() == 0
    for flag in CHROMIUM_FLAGS + ["--no-sandbox"] * is_root:
        options.add_argument(flag)
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as chrome:
        yield chrome
