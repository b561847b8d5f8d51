"""Drives tg_explain's page in headless Chromium. Run it through tests/browser/run."""

import math
import os
import re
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
CONTRAST = (Path(__file__).parent / "contrast.js").read_text()
LAPTOP, PHONE = (1366, 768), (390, 700)
FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
    " --disable-component-update --disable-sync --disable-dev-shm-usage"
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
    "slider": ["x * sin(x)", "x=-3..3"],
    "pole": ["log(x + 2) * y + 1/x", "x=-3..3", "y=3"],
}
MODELS = ["mlp", "loop", "labels"]


def command(*arguments):
    return subprocess.check_output([PROGRAMS / "cli/tapegrad", *arguments])


def explain(what, form):
    """`what` is a name from above, or the command's arguments."""
    if what in MODELS:
        return subprocess.check_output([PROGRAMS / "tests/browser/pages", what, form])
    return command("explain", *(EXPRESSIONS[what] if isinstance(what, str) else what), "--format", form)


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

    def setUp(self):
        self.use(LAPTOP)

    def tearDown(self):
        self.assertEqual(self.browser.get_log("browser"), [])
        self.assertEqual(self.browser.execute_script("return performance.getEntriesByType('resource').length"), 0)

    def use(self, size, scheme="light"):
        metrics = {"width": size[0], "height": size[1], "deviceScaleFactor": 1, "mobile": size == PHONE}
        self.browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)
        features = [{"name": "prefers-color-scheme", "value": scheme}]
        self.browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})

    def open(self, what, place="#x=1"):
        with tempfile.NamedTemporaryFile(suffix=".html", dir=self.folder, delete=False) as page:
            page.write(explain(what, "html"))
        self.browser.get(Path(page.name).as_uri() + place)

    def press(self, key, times=1):
        webdriver.ActionChains(self.browser).send_keys(key * times).perform()

    def click(self, name):
        self.browser.find_element(By.ID, name).click()

    def texts(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map((each) => each.textContent.trim())"
        return self.browser.execute_script(script, selector)

    def text(self, selector):
        return self.texts(selector)[0]

    def bounds(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map((each) => each.getBoundingClientRect())"
        return self.browser.execute_script(script, selector)

    def assert_in_view(self, selector):
        [view] = self.bounds("#canvas")
        self.assertTrue(self.bounds(selector))
        for box in self.bounds(selector):
            self.assertTrue(view["left"] <= box["left"] and box["right"] <= view["right"], box)
            self.assertTrue(view["top"] <= box["top"] and box["bottom"] <= view["bottom"], box)

    def path(self, name):
        numbers = re.findall(r"-?[\d.]+(?:e-?\d+)?", self.browser.find_element(By.ID, name).get_attribute("d"))
        return [float(each) for each in numbers]

    # ---- Labels ----

    def test_the_expression_is_in_the_heading_and_the_tab(self):
        self.open("example")
        self.assertEqual(self.text("h1"), "f = log10(x) * y + 1/x")
        self.assertIn("log10(x) * y + 1/x", self.browser.title)
        self.assertEqual(self.text("#point"), "at x = 2, y = 3")
        self.assertIn("x=-1..5", self.text("#hint"))
        self.assertFalse(self.browser.find_element(By.ID, "x").is_displayed())

    def test_the_last_step_names_each_derivative(self):
        for arguments, heading, answer in [
            ("x^2 x=3 --order 2", "Second derivatives", "d²f/dx² = 2"),
            ("x^2*y^3 x=1 y=2 --order 2", "Second derivatives", "∂²f/∂x² = 16, ∂²f/∂y∂x = 24"),
            ("3x+y x=1 y=2 --order 2", "Second derivatives", "∂²f/∂x² = 0, ∂²f/∂y∂x = 0"),
            ("x^2 x=3 y=1", "Gradient", "dx = 6, dy = 0"),
            ("log10(x)*y+1/x x=-2 y=3", "No derivative", "dx = undefined, dy = undefined"),
        ]:
            with self.subTest(arguments):
                self.open(arguments.split())
                self.press(Keys.END)
                self.assertEqual(self.texts("#position, #equation"), [heading, answer])
        self.assertEqual(self.texts(".box.variable .adjoint"), ["dx = undefined", "dy = undefined"])
        self.assertIn("log10(-2) is not a real number", self.browser.find_element(By.ID, "problem").text)

    def test_a_broadcast_is_explained_in_the_forward_step(self):
        self.open(["sum(w*x)", "w=2", "x=[1,2,3]"])
        self.press(Keys.RIGHT)
        self.assertEqual(self.text("#remark"), "broadcast: w is one number, and is repeated to make a vector of 3")

    # ---- The slider ----

    def test_every_number_and_the_tangent_follow_the_slider(self):
        self.open("slider")
        self.assertFalse(self.browser.find_element(By.ID, "hint").is_displayed())
        self.press(Keys.RIGHT)
        self.assertEqual(self.text("#equation"), f"v1 = sin(x) = {math.sin(1):.6g}")
        places = self.bounds(".box rect")
        self.press("]", 20)
        self.assertEqual(self.text("#equation"), f"v1 = sin(x) = {math.sin(2):.6g}")
        self.assertEqual(self.bounds(".box rect"), places)
        self.press(Keys.END)
        slider = self.browser.find_element(By.ID, "x")
        slider.send_keys(Keys.HOME)
        for x in [-3, -2.25, -1.5, -0.75]:
            value, slope = x * math.sin(x), math.sin(x) + x * math.cos(x)
            self.assertEqual(self.texts("#equation, .box.variable .adjoint"), 2 * [f"dx = {slope:.6g}"])
            self.assertEqual(self.text("#readout"), f"x = {x}  f = {value:.6g}  df/dx = {slope:.6g}")
            self.assert_tangent_touches_the_curve()
            slider.send_keys(Keys.RIGHT * 15)

    def assert_tangent_touches_the_curve(self):
        (x, y, _), (x0, y0, x1, y1) = self.path("dot"), self.path("tangent")
        line = self.path("line")
        del line[2]  # the start is also drawn as a dot
        near = [(a, b) for a, b in zip(line[::2], line[1::2], strict=True) if abs(a - x) < 3]
        self.assertGreater(len(near), 2)
        for a, b in [(x, y), *near]:
            self.assertAlmostEqual(b, y0 + (a - x0) * (y1 - y0) / (x1 - x0), delta=0.4)

    def test_a_click_on_the_curve_moves_x(self):
        self.open("slider", place="")
        self.assertEqual(self.texts("#position, #point"), ["Inputs", "at x = 1.2"])
        curve = self.browser.find_element(By.ID, "curve")
        webdriver.ActionChains(self.browser).move_to_element_with_offset(curve, 20, 0).click().perform()
        self.assertEqual(self.text("#point"), "at x = 0")

    def test_the_slider_crosses_a_pole_and_leaves_the_domain(self):
        self.open("pole")
        self.press(Keys.END)
        self.press("[", 20)
        self.assertIn("1/0 is inf", self.text("#problem"))
        self.assertEqual(self.path("tangent"), [])
        self.press("[", 20)
        self.assertEqual(self.texts("#equation, #problem"), ["dx = 2, dy = 0", ""])
        self.press("[", 30)
        self.assertIn("log(-0.5) is not a real number", self.text("#problem"))

    def test_the_step_stays_where_the_tape_changes_with_x(self):
        self.open(["where(x > 0, sqrt(x), x^3)", "x=-3..3", "--order", "2"])
        self.press(Keys.END)
        self.assertEqual(self.text("#equation"), "d²f/dx² = -0.25")
        boxes = len(self.texts(".box"))
        self.press("[", 40)
        self.assertNotEqual(len(self.texts(".box")), boxes)
        self.assertEqual(self.text("#equation"), "d²f/dx² = -6")

    def test_hidden_numbers_show_nowhere_until_asked_for(self):
        self.open(["exp(x) * 3", "x=-3..3"])
        self.click("hide")
        for before, asked, number in [
            (1, "v1 = exp(x)", "2.71828"),
            (1, "v2 = v1 * 3", "8.15485"),
            (3, "dv1 += dv2 * 3", "× 3"),
            (1, "dx += dv1 * exp(x)", "df/dx = 8.15485"),
        ]:
            self.press(Keys.RIGHT, before)
            self.assertEqual(self.texts("#next, #equation"), ["Show", f"{asked} = ?"])
            self.assertNotIn(number, " ".join(self.texts("main, aside")))
            self.press(Keys.RIGHT)
            self.assertIn(number, " ".join(self.texts("main, aside")))
        self.press(Keys.RIGHT)
        self.press("h")
        self.assertEqual(self.text("#equation"), "dx = 8.15485")

    # ---- Finding one's way ----

    def test_steps_by_keys_and_buttons(self):
        self.open("example")
        self.assertEqual(self.texts("#position, #equation"), ["Inputs", "x = 2, y = 3"])
        self.press(Keys.RIGHT + Keys.DOWN + Keys.PAGE_DOWN + Keys.SPACE)
        self.assertEqual(self.texts("#position, #equation"), ["Forward 4 of 4", "v4 = v2 + v3 = 1.40309"])
        self.press(Keys.RIGHT)
        self.assertEqual(self.texts("#equation"), ["dv4 = 1"])
        self.click("next")
        self.assertEqual(self.texts("#equation, .row.active"), 2 * ["dv2 += dv4 * 1 = 1 * 1 = 1"])
        self.click("back")
        self.press(Keys.UP + Keys.PAGE_UP)
        self.assertEqual(self.texts(".box.active .title"), ["v3 = 1/x"])
        self.assertEqual(self.texts(".box.ahead .title"), ["v4 = v2 + v3"])
        self.click("first")
        self.press(Keys.LEFT)
        self.assertEqual(self.texts("#position"), ["Inputs"])
        self.click("last")
        self.press(Keys.RIGHT)
        self.assertEqual(self.texts("#equation"), ["dx = 0.401442, dy = 0.30103"])

    def test_home_and_end_bring_the_variables_into_view(self):
        for size, name in [(LAPTOP, "forty"), (LAPTOP, "loop"), (PHONE, "example")]:
            for key in [Keys.HOME, Keys.END]:
                self.use(size)
                self.open(name)
                self.press(Keys.RIGHT, 7 if size == PHONE else 30)
                self.press(key)
                self.assert_in_view(".box.variable")

    def test_the_place_survives_a_reload(self):
        self.open("slider")
        self.press(Keys.RIGHT * 4 + "[[h")
        shown = self.texts("#position, #point, #equation")
        self.assertEqual(shown, ["Reverse 2 of 4", "at x = 0.9", "dx += dv2 * v1 = ?"])
        self.browser.refresh()
        self.assertEqual(self.texts("#position, #point, #equation"), shown)

    def test_a_large_graph_zooms(self):
        self.open("forty")
        width = self.bounds("#graph")[0]["width"]
        self.press("++-")
        self.click("larger")
        self.press(Keys.RIGHT)
        self.assertAlmostEqual(self.bounds("#graph")[0]["width"], width * 1.25**2, delta=1)
        self.assert_in_view(".box.active")
        self.press("f")
        self.assert_in_view(".box")

    def test_a_pinch_zooms(self):
        self.use(PHONE)
        self.open("forty")
        width = self.bounds("#graph")[0]["width"]
        for kind, reach in [("touchStart", 40), ("touchMove", 60), ("touchMove", 80), ("touchEnd", 0)]:
            fingers = [{"x": 195 + side * reach, "y": 300, "id": side + 1} for side in (-1, 1) if reach]
            self.browser.execute_cdp_cmd("Input.dispatchTouchEvent", {"type": kind, "touchPoints": fingers})
        self.assertAlmostEqual(self.bounds("#graph")[0]["width"], 2 * width, delta=2)

    def test_a_phone_has_room_for_the_graph_and_for_fingers(self):
        self.use(PHONE)
        for name in ["example", "slider"]:
            self.open(name)
            for _ in range(12):
                self.assertLess(self.bounds("#canvas")[0]["top"], 140)
                self.press(Keys.RIGHT)
            for control in self.bounds("button, input"):
                self.assertTrue(control["width"] == 0 or min(control["width"], control["height"]) >= 44, control)
        self.click("list")
        self.assertTrue(self.browser.find_element(By.CSS_SELECTOR, ".row.active").is_displayed())

    def test_text_has_contrast_in_light_and_dark(self):
        for scheme, paper in [("light", "rgba(255, 255, 255, 1)"), ("dark", "rgba(23, 27, 34, 1)")]:
            self.use(LAPTOP, scheme)
            self.open("pole")
            body = self.browser.find_element(By.TAG_NAME, "body")
            self.assertEqual(body.value_of_css_property("background-color"), paper)
            for keys in [Keys.RIGHT, "[" * 20, Keys.RIGHT * 8, "h"]:
                self.press(keys)
                self.assertEqual(self.browser.execute_script(CONTRAST), [])
        self.browser.execute_script("document.body.style.setProperty('--faint', '#444')")
        self.assertNotEqual(self.browser.execute_script(CONTRAST), [])

    # ---- The graph ----

    def test_shares_add_up_where_a_value_is_used_twice(self):
        self.open("example")
        in_x = ".box.active .share, .box.active .adjoint"
        self.press(Keys.RIGHT, 8)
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
        self.assertRegex(self.browser.title, "^<b>y</b> = .*tapegrad$")

    def test_nothing_overlaps_or_is_cut_off_at_any_step(self):
        for size, scheme in [(LAPTOP, "light"), (PHONE, "dark")]:
            self.use(size, scheme)
            for name in [*EXPRESSIONS, *MODELS]:
                with self.subTest(name, size=size):
                    self.open(name)
                    self.assertEqual(self.browser.execute_script(FAULTS), [])
                    self.press(Keys.LEFT)
                    self.browser.save_screenshot(str(self.pictures / f"{name}-{size[0]}.png"))

    def test_an_overlap_would_be_seen(self):
        self.open("five")
        self.browser.execute_script("document.querySelectorAll('.box').forEach((b) => b.removeAttribute('transform'))")
        self.assertIn("overlaps", " ".join(self.browser.execute_script(FAULTS)))

    def test_graphviz_draws_the_dot_form(self):
        for name in ["example", "forty", "zero", "constant", *MODELS]:
            with self.subTest(name):
                drawn = subprocess.run(["dot", "-Tsvg"], input=explain(name, "dot"), capture_output=True, check=True)
                self.assertEqual(drawn.stderr, b"")
                (self.pictures / f"{name}.svg").write_bytes(drawn.stdout)
                texts = "".join(ElementTree.fromstring(drawn.stdout).itertext())
                if name == "labels":
                    self.assertIn('<!-- "&amp;\\N\\\\x0a 重み', texts)

    def test_graphviz_draws_the_labels(self):
        dot = explain(["x^2 y^3 * (x < y)", "x=1", "y=2", "--order", "2"], "dot")
        texts = "".join(ElementTree.fromstring(subprocess.check_output(["dot", "-Tsvg"], input=dot)).itertext())
        self.assertIn("f = x^2 y^3 * (x < y)", texts)
        self.assertIn("∂²f/∂y∂x = 24", texts)

    def test_a_plots_texts_are_inside_it(self):
        title = " + ".join(f"W*sin({k}*x)/{k}" for k in range(1, 20)) + "+x" * 60
        plot = self.pictures / "plot.svg"
        plot.write_bytes(command("plot", title, "x=-1..1", "W=1e-7"))
        self.browser.get(plot.as_uri())
        [whole] = self.bounds("svg")
        for text in self.bounds("text"):
            self.assertTrue(0 <= text["left"] and text["right"] <= whole["right"], text)
            self.assertTrue(0 <= text["top"] and text["bottom"] <= whole["bottom"], text)
        self.assertIn(title.replace(" ", ""), "".join(self.texts("text")).replace(" ", ""))


if __name__ == "__main__":
    unittest.main()
