"""A server of our own, and a person at its page."""

import os
import shutil
import subprocess
import sys
from contextlib import contextmanager

from selenium import webdriver
from selenium.common.exceptions import WebDriverException
from selenium.webdriver.common.by import By
from selenium.webdriver.support.ui import Select, WebDriverWait

# Only a run that hangs takes this long, even on a busy machine.
PATIENCE = 120


@contextmanager
def served(folder):
    """Yield the address that `riskcert ui` prints."""
    command = [sys.executable, "-m", "riskcert", "ui", "--no-browser", "--folder", folder]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield server.stdout.readline().strip()
        finally:
            server.kill()


def open_chromium():
    """Return a driver of the installed Chromium, for which Selenium then fetches nothing."""
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    flags = ["--headless", "--disable-background-networking", "--disable-component-update"]
    flags += [
        "--disable-gpu",
        "--disable-dev-shm-usage",
        "--no-proxy-server",
        "--window-size=1300,1100",
    ]
    flags += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    for flag in flags:
        options.add_argument(flag)
    return webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver")))


class Person:
    """Finds each control by the words on the page, and checks every page that they come to."""

    def __init__(self, driver, address):
        self.driver, self.address = driver, address

    def start(self, width=1200):
        metrics = {"width": width, "height": 900, "deviceScaleFactor": 1, "mobile": False}
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)
        self.driver.get(self.address)
        self.look()

    def find(self, selector):
        return self.driver.find_element(By.CSS_SELECTOR, selector)

    def read(self, selector="body"):
        return self.find(selector).text

    def control(self, words):
        label = self.driver.find_element(
            By.XPATH, f'//label[starts-with(normalize-space(), "{words}")]'
        )
        return self.driver.execute_script("return arguments[0].control", label)

    def tick(self, words):
        self.control(words).click()

    def pick(self, words, option):
        Select(self.control(words)).select_by_visible_text(option)

    def type(self, words, text):
        (control := self.control(words)).clear()
        control.send_keys(str(text))

    def unfold(self, words):
        self.driver.find_element(By.XPATH, f'//summary[.="{words}"]').click()

    def target(self, words):
        path = f'//*[self::a or self::button][starts-with(normalize-space(), "{words}")]'
        return self.driver.find_element(By.XPATH, path)

    def press(self, words):
        self.leave_by(self.target(words).click)

    def leave_by(self, action):
        # The back button may bring this very page back.
        self.driver.execute_script("isLeft = true; onpagehide = () => (isLeft = false)")
        action()
        self.wait("return !window.isLeft && document.readyState == 'complete'")
        self.look()

    def wait(self, script):
        # A page may load again while the script runs.
        waiting = WebDriverWait(self.driver, PATIENCE, 0.05, [WebDriverException])
        waiting.until(lambda driver: driver.execute_script(script))

    def finish(self):
        """Return the heading, once nothing on the page is under way."""
        self.wait(
            "return document.readyState == 'complete' && !document.querySelector('[data-waiting]')"
        )
        self.look()
        return self.read("h1")

    def choose_job(self, collected, job):
        self.press("Continue")
        self.tick(collected)
        self.press("Continue")
        self.tick(job)
        self.press("Continue")

    def look(self):
        faults = self.driver.execute_script(_FAULTS)
        assert not faults, faults


_FAULTS = """
const all = (selector) => [...document.querySelectorAll(selector)];
return [
  ...all("input, select, textarea").filter((it) => !it.labels.length && !it.ariaLabel)
    .map((it) => `no label: ${it.name}`),
  ...all("img").filter((it) => it.complete && !it.naturalWidth).map((it) => `broken: ${it.alt}`),
  ...(document.documentElement.scrollWidth > innerWidth ? ["wider than the window"] : []),
];
"""
