"""Drives tg_explain's page in headless Chromium. Run it through tests/browser/run."""

import os
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path
from xml.etree import ElementTree

from selenium import webdriver
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys

PROGRAMS = Path(os.environ["PROGRAMS"])
FAULTS = (Path(__file__).parent / "faults.js").read_text()
FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
    " --disable-component-update --disable-sync --disable-dev-shm-usage --window-size=1440,900"
)

NEURONS = "tanh(a*tanh(a*x + b*y + c) + b*sigmoid(b*x - c*y) + c*relu(x*y - a))"
EXPRESSIONS = {
    "five": ["x*y + sin(x)", "x=2", "y=3"],
    "example": ["log10(x) * y + 1/x", "x=2", "y=3"],
    "forty": [
        f"({NEURONS} - 1)^2 + log(1 + exp(-x*y))/sqrt(a^2 + b^2 + c^2) - cos(c)",
        *"x=0.5 y=-1.5 a=0.3 b=-0.8 c=1.2".split(),
    ],
    "zero": ["sum(where(x > 0, sqrt(x), w*x))", "x=[-1,4,9]", "w=2"],
    "constant": ["1 + 2"],
}
MODELS = ["mlp", "loop", "labels"]


def explain(name, form):
    if name in MODELS:
        return subprocess.check_output([PROGRAMS / "tests/browser/pages", name, form])
    return subprocess.check_output([PROGRAMS / "cli/tapegrad", "explain", *EXPRESSIONS[name], "--format", form])


class Page(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.folder = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        cls.pictures = Path(os.environ["PICTURES"] or cls.folder).resolve()
        cls.pictures.mkdir(parents=True, exist_ok=True)
        options = webdriver.ChromeOptions()
        options.binary_location = shutil.which("chromium")
        for flag in [*FLAGS.split(), f"--user-data-dir={cls.folder}/profile"]:
            options.add_argument(flag)
        if os.geteuid() == 0:
            options.add_argument("--no-sandbox")  # Chromium does not start as root otherwise
        options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
        cls.browser = webdriver.Chrome(service=Service(shutil.which("chromedriver")), options=options)
        cls.addClassCleanup(cls.browser.quit)
        cls.browser.set_script_timeout(300)

    def tearDown(self):
        self.assertEqual(self.browser.get_log("browser"), [])
        self.assertEqual(self.browser.execute_script("return performance.getEntriesByType('resource').length"), 0)

    def open(self, name):
        page = self.folder / f"{name}.html"
        page.write_bytes(explain(name, "html"))
        self.browser.get(page.as_uri())

    def press(self, key, times=1):
        self.browser.find_element(By.TAG_NAME, "body").send_keys(key * times)

    def click(self, name):
        self.browser.find_element(By.ID, name).click()

    def texts(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map((each) => each.textContent.trim())"
        return self.browser.execute_script(script, selector)

    def test_steps_by_keys_and_buttons(self):
        self.open("example")
        self.assertEqual(self.texts("#equation"), ["v4 = v2 + v3 = 1.40309"])
        self.press(Keys.RIGHT)
        self.assertEqual(self.texts("#equation"), ["dv4 = 1"])
        self.click("next")
        self.assertEqual(self.texts("#equation, .row.active"), 2 * ["dv2 += dv4 * 1 = 1 * 1 = 1"])
        self.click("back")
        self.press(Keys.LEFT, 2)
        self.assertEqual(self.texts(".box.active .title"), ["v3 = 1/x"])
        self.assertEqual(self.texts(".box.ahead .title"), ["v4 = v2 + v3"])
        self.click("first")
        self.press(Keys.LEFT)
        self.assertEqual(self.texts("#position"), ["Forward 0 of 4"])
        self.click("last")
        self.press(Keys.RIGHT)
        self.assertEqual(self.texts("#equation"), ["dx = 0.401442,  dy = 0.30103"])

    def test_shares_add_up_where_a_value_is_used_twice(self):
        self.open("example")
        in_x = ".box.active .share, .box.active .adjoint"
        self.press(Keys.RIGHT, 4)
        self.assertEqual(self.texts(in_x), ["- 0.25", "+ ?", "dx = -0.25"])
        self.press(Keys.RIGHT, 3)
        self.assertEqual(self.texts(in_x), ["- 0.25", "+ 0.651442", "dx = 0.401442"])
        self.assertEqual(self.texts(".box.active .title, .box.source .title"), ["x = 2", "v1 = log10(x)"])
        self.assertEqual(self.texts(".edge.active, #slope"), ["", "× 0.217147"])
        self.press(Keys.LEFT, 3)
        self.assertEqual(self.texts(in_x), ["- 0.25", "+ ?", "dx = -0.25"])

    def test_the_last_step_shows_the_gradient_of_the_text_form(self):
        self.open("forty")
        self.assertGreaterEqual(len(self.texts(".box")), 40)
        self.press(Keys.END)
        gradient = explain("forty", "text").decode().split("Gradient\n")[1].splitlines()
        self.assertEqual(self.texts(".box.variable .adjoint"), [line.strip() for line in gradient])

    def test_zero_times_nan_is_explained(self):
        self.open("zero")
        self.assertIn("0 * nan counts as 0 in 1 of 3 elements", self.texts(".warning")[0])

    def test_labels_stay_text(self):
        self.open("labels")
        self.assertEqual(self.texts("img, b"), [])
        self.assertIn("</script><img src=x onerror='document.title=1'>", self.texts(".title"))
        self.assertIn("tapegrad", self.browser.title)

    def test_nothing_overlaps_or_is_cut_off_at_any_step(self):
        for name in [*EXPRESSIONS, *MODELS]:
            with self.subTest(name):
                self.open(name)
                self.assertEqual(self.browser.execute_script(FAULTS), [])
                self.press(Keys.LEFT)
                self.browser.save_screenshot(str(self.pictures / f"{name}.png"))
                self.press("f")
                self.browser.save_screenshot(str(self.pictures / f"{name}-whole.png"))

    def test_an_overlap_would_be_seen(self):
        self.open("five")
        self.browser.execute_script("document.querySelectorAll('.box').forEach((b) => b.removeAttribute('transform'))")
        self.assertIn("overlaps", " ".join(self.browser.execute_script(FAULTS)))

    def test_graphviz_draws_the_dot_form(self):
        for name in [*EXPRESSIONS, *MODELS]:
            with self.subTest(name):
                drawn = subprocess.run(["dot", "-Tsvg"], input=explain(name, "dot"), capture_output=True, check=True)
                self.assertEqual(drawn.stderr, b"")
                (self.pictures / f"{name}.svg").write_bytes(drawn.stdout)
                texts = "".join(ElementTree.fromstring(drawn.stdout).itertext())
                if name == "labels":
                    self.assertIn('<!-- "&amp;\\N\\\\x0a 重み', texts)


if __name__ == "__main__":
    unittest.main()
