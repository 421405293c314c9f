"""Drives the flame graph page in headless Chromium, with real clicks and keys."""
import os
import shutil

from selenium import webdriver
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.actions.action_builder import ActionBuilder
from selenium.webdriver.common.by import By
from selenium.webdriver.support.wait import WebDriverWait

FLAGS = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
         "--disable-component-update", "--disable-sync"]
ROW_HEIGHT = 19


class Browser:
    def __init__(self):
        options = webdriver.ChromeOptions()
        options.binary_location = shutil.which("chromium")
        for flag in FLAGS + ["--no-sandbox"] * (os.geteuid() == 0):
            options.add_argument(flag)
        options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
        self.driver = webdriver.Chrome(service=Service(shutil.which("chromedriver")), options=options)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.driver.quit()

    def __getitem__(self, identifier):
        return self.driver.find_element(By.ID, identifier)

    def resize(self, width, height, density=1):
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride",
                                    dict(width=width, height=height, deviceScaleFactor=density, mobile=False))
        self.wait_for_redraw()

    def open(self, path, width=1000, height=600, density=1):
        self.resize(width, height, density)
        self.driver.get(path.resolve().as_uri())
        WebDriverWait(self.driver, 60, 0.02).until(lambda _: "Loading" not in self.get_text("summary"))
        self.wait_for_redraw()

    def wait_for_redraw(self):
        self.driver.execute_async_script("requestAnimationFrame(() => requestAnimationFrame(arguments[0]))")

    def evaluate(self, expression):
        return self.driver.execute_script(f"return {expression}")

    def get_text(self, identifier):
        return " ".join(self.evaluate(f"document.getElementById('{identifier}').innerText").split())

    def read_console_errors(self):
        return [entry["message"] for entry in self.driver.get_log("browser")]

    def move_pointer(self, x_fraction, row, click=False):
        """`x_fraction` is a share of the graph's width. Returns the description of the box there."""
        self.wait_for_redraw()
        area = self.evaluate("document.getElementById('canvas').getBoundingClientRect()")
        actions = ActionBuilder(self.driver, duration=0)
        actions.pointer_action.move_to_location(int(area["width"] * x_fraction),
                                                int(area["top"] + (row + 0.5) * ROW_HEIGHT))
        if click:
            actions.pointer_action.click()
        actions.perform()
        self.wait_for_redraw()
        return self.get_text("details")

    def press(self, *keys):
        webdriver.ActionChains(self.driver).send_keys(*keys).perform()
        self.wait_for_redraw()
        return self.get_text("details")

    def read_pixel(self, x_fraction, row):
        """Red, green, blue and opacity at the top of a box, above its label."""
        x, y = f"canvas.width * {x_fraction}", f"{row * ROW_HEIGHT + 2} * devicePixelRatio"
        return self.evaluate(f"[...canvas.getContext('2d').getImageData({x}, {y}, 1, 1).data]")

    def read_table(self):
        return self.evaluate("[...rows.rows].map((row) => [...row.cells].map((cell) => cell.textContent))")
