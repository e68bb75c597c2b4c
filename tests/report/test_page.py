"""The page itself, in headless Chromium."""

from urllib.parse import quote

import pytest

import semlat
from semlat.lattice import from_hypotheses
from semlat.report.explainer import Explainer
from semlat.report.page import write_report

MARKUP = "x</script><img/src=x/onerror=alert(1)><!--\"'&amp;{{7*7}}"


class Page:
    def __init__(self, browser, path):
        self.browser = browser
        self.url = path.as_uri()

    def open(self, id=""):
        self.browser.get("about:blank")
        self.browser.get(f"{self.url}#{quote(id, safe='')}")
        return self

    def find_element(self, selector):
        return self.browser.find_element("css selector", selector)

    def get_texts(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map(x => x.textContent)"
        return self.browser.execute_script(script, selector)

    def get_ids(self):
        return self.get_texts("#rows a")

    def wait_for_detail(self, id):
        from selenium.webdriver.support.wait import WebDriverWait

        WebDriverWait(self.browser, 30, 0.02).until(
            lambda _: self.get_texts("h2 > :first-child") == [id]
        )


@pytest.fixture
def page(browser, tmp_path):
    def write_and_open(accounts, references=None, **options):
        write_report(iter(accounts), tmp_path / "report.html", references, **options)
        return Page(browser, tmp_path / "report.html").open()

    yield write_and_open
    assert browser.get_log("browser") == []  # No script errors or CSP violations.


def test_page_sorts_filters_and_searches(page, accounts, demo_references):
    page = page(accounts, demo_references)
    before, after = (
        semlat.count_errors(demo_references, {x["id"]: x[side] for x in accounts}).errors
        for side in ("before", "after")
    )
    change = dict(zip(demo_references, after - before, strict=True))
    assert page.get_ids() == list(demo_references)
    for sign in (1, -1):
        page.find_element("[data-key=change] button").click()
        assert page.get_ids() == sorted(
            demo_references, key=lambda id, sign=sign: sign * change[id]
        )
    page.find_element("[data-filter=helped]").click()
    assert set(page.get_ids()) == {id for id in change if change[id] < 0}
    page.find_element("#search").send_keys("BRIEF")  # a word that only the old transcript has
    assert page.get_ids() == ["talk-04"]
    page.find_element("#search").send_keys(" lamp")
    assert (page.get_ids(), page.get_texts("#range")) == ([], ["Nothing matches"])


def test_page_navigates_by_link_keyboard_and_history(page, accounts, demo_references):
    page = page(accounts, demo_references).open("talk-04")
    page.wait_for_detail("talk-04")
    assert page.get_texts(".words mark") == ["brief", "reef"]
    assert page.get_texts(".changes h4") == ["brief", "reef"]
    assert page.get_texts("tfoot td")[3] == f"{accounts[3]['decision']['margin']:+.2f}"
    assert "brief" in page.get_texts("svg .beaten text")
    page.find_element("body").send_keys("jjk")
    page.wait_for_detail("talk-05")
    assert "closest rival" in page.find_element(".decision").text
    assert page.browser.current_url.endswith("#talk-05")
    page.find_element("#rows tr:last-child").click()
    page.wait_for_detail("talk-12")
    page.browser.back()
    page.wait_for_detail("talk-05")
    page.find_element("body").send_keys("/")
    page.browser.switch_to.active_element.send_keys("beekeeper sailors\n")
    page.wait_for_detail("talk-10")


def test_page_paginates_ten_thousand_utterances(page, accounts):
    minimal_account = {**accounts[3], "changes": [], "decision": None, "lattice": ["svg", {}]}
    page = page(
        {**minimal_account, "id": f"u{index}", "after": [f"w{index}"]} for index in range(10_000)
    )
    page.open("u9876").wait_for_detail("u9876")
    assert "w9876" in page.get_texts(".words mark")
    assert page.get_texts("#range") == ["9,801 to 9,900 of 10,000"]
    page.find_element("#next").click()
    assert page.get_ids() == [f"u{index}" for index in range(9900, 10_000)]
    for _ in range(2):
        page.find_element("[data-key=id] button").click()
    assert page.get_ids()[:2] == ["u9999", "u9998"]


def test_page_escapes_markup_in_commands(page, grammar):
    tag = MARKUP.replace("{{7*7}}", "")
    rules = grammar(f"public <s> = call (ann | bob) {{{tag}}} now;", "g.gram")
    hypotheses = {MARKUP: ["call", "ann", "now"], "odd one": ["call", MARKUP, "at", "once"]}
    lattices = [from_hypotheses(id, [words], {"score": [0.0]}) for id, words in hypotheses.items()]
    accounts = Explainer(semlat.Rescorer(grammar=rules)).explain(lattices)
    page = page(accounts, {"odd one": [MARKUP]}, title=MARKUP).open(MARKUP)

    page.wait_for_detail(MARKUP)
    assert (page.get_ids(), page.browser.title) == (list(hypotheses), f"semlat report: {MARKUP}")
    assert page.get_texts(".meaning svg .plain text") == hypotheses[MARKUP][::-1]
    assert tag.replace('"', '\\"') in page.get_texts(".meaning pre")[0]
    assert page.get_texts("img") == []

    page.find_element("[data-filter=rejected]").click()
    page.find_element("#rows a").click()
    page.wait_for_detail("odd one")
    assert page.get_texts(".sentence .accepted") == ["call"]
    assert page.get_texts(".expected .word") == ["ann", "bob"]
    assert page.get_texts(".sentence .unknown") == [MARKUP, "at", "once"]
    assert MARKUP in page.get_texts("svg text")
    assert page.get_texts("img") == []
    assert len(page.get_texts("script")) == 3
