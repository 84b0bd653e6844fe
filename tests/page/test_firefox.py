"""The main flows in Firefox, which only Selenium can drive."""

import shutil

import pytest
from selenium import webdriver
from selenium.common.exceptions import StaleElementReferenceException
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.support.wait import WebDriverWait

from in_ci import skip_unless_in_ci
from label_tables import labels_in

pytestmark = pytest.mark.slow


@pytest.fixture
def firefox():
    program = shutil.which("firefox-esr") or shutil.which("firefox")
    if not (program and (driver := shutil.which("geckodriver"))):
        skip_unless_in_ci("firefox or geckodriver is not on PATH")
    options = webdriver.FirefoxOptions()
    options.add_argument("--headless")
    if "snap" not in driver:  # A snap's driver finds its own.
        options.binary_location = program
    with webdriver.Firefox(options, webdriver.FirefoxService(driver)) as firefox:
        firefox.set_window_size(1280, 1500)
        yield Window(firefox)


class Window:
    def __init__(self, driver):
        self.driver = driver

    def until(self, condition):
        waiting = WebDriverWait(self.driver, 60, 0.05, [StaleElementReferenceException])
        return waiting.until(lambda _: condition())

    def all(self, selector):
        return self.driver.find_elements("css selector", selector)

    def find(self, selector):
        return self.until(lambda: self.all(selector))[0]

    def wait_for_text(self, selector, text):
        self.until(lambda: text in self.find(selector).text)

    def tile(self, stem):
        return self.find(f".tile[title$='/{stem}.png']")

    def press(self, *keys, holding=None):
        chain = ActionChains(self.driver, duration=0)
        if holding:
            chain.key_down(holding).send_keys(*keys).key_up(holding).perform()
        else:
            chain.send_keys(*keys).perform()

    def open(self, view):
        next(row for row in self.all("#views .row") if row.text == view).click()
        self.find("#grid[aria-busy=false]:not(:has(.tile[data-fresh=false]))")

    def wait_until_saved(self):
        self.find("body:not([data-busy]) #saved[data-state=saved]")


def test_labelling_checking_viewing_undoing_and_exporting(firefox, start, pile):
    table = pile.parent / "labels.csv"
    firefox.driver.get(start().address)
    firefox.wait_for_text(".section", "Group 1")
    firefox.open("All images")
    for letter in "abc":
        if letter == "a":  # Firefox has its own ideas of dragging an image.
            ends = firefox.tile("a0"), firefox.tile("a2")
            ActionChains(firefox.driver, duration=0).drag_and_drop(*ends).perform()
        else:
            firefox.tile(f"{letter}0").click()
            firefox.press(Keys.RIGHT, Keys.RIGHT, holding=Keys.SHIFT)
        firefox.press("/")  # Which is also its key for finding text.
        firefox.find("#picker[open]")
        firefox.press(letter.upper(), Keys.ENTER)
        firefox.wait_until_saved()
    firefox.press("1")
    firefox.press("z", holding=Keys.CONTROL)
    firefox.wait_for_text("#said", "Undid labelling 1 image as A.")

    firefox.press("v")
    firefox.wait_for_text("#large-facts", "16 × 16")
    width = firefox.until(lambda: firefox.find("#large-image").size["width"])
    firefox.press("i", "l")
    firefox.until(lambda: firefox.find("#large-image").size["width"] > 1.5 * width)
    firefox.until(
        lambda: "brightness" in firefox.find("#large-image").value_of_css_property("filter")
    )
    firefox.press("3")
    firefox.wait_for_text("#large-name", "c4.png")
    firefox.press(Keys.ESCAPE)
    firefox.until(
        lambda: [own.text for own in firefox.all("#classes .counts")] == ["3 · 9", "3 · 9", "4 · 8"]
    )

    firefox.open("Check the guesses")
    crossed = firefox.find("#tile-0").get_attribute("title")
    firefox.find("#tile-0").click()
    firefox.find("#tile-0.wrong")
    for place in (8, 17, 25):
        tile = firefox.find(f"#tile-{place}")
        ActionChains(firefox.driver, duration=0).move_to_element(tile).perform()
        firefox.find(f"#tile-{place} .down").click()
    firefox.wait_for_text("#labelled", "35 of 36 labelled")
    others = (path.stem for path in pile.iterdir() if path != pile.parent / crossed)
    assert labels_in(table) == {stem: stem[0].upper() for stem in others}

    firefox.find("#export").click()
    firefox.find("[data-export=folders] > button").click()
    firefox.wait_for_text("[data-export=folders] output", "Written to")
    assert len(list(pile.parent.glob("sorted/**/*.png"))) == 36
    assert firefox.all(".message.error") == []  # The page shows any error of its scripts.
