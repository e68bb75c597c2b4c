"""How large a report of many utterances is, and how soon headless Chromium shows it."""

import argparse
import itertools
import os
import shutil
import statistics
import tempfile
import time
from pathlib import Path
from typing import Any

from selenium import webdriver

from semlat import read_documents, read_lattices, read_transcripts
from semlat.errors import filter_errors, raise_error
from semlat.report.account import Account
from semlat.report.explainer import Explainer
from semlat.report.page import write_report

FLAGS = ["--headless", "--disable-gpu", "--disable-background-networking", "--no-first-run"]
REPEATS = 5
ACTIONS = {
    "sort by id": 'document.querySelector("[data-key=id]").click()',
    "search": 'search.value = "the old"; search.dispatchEvent(new Event("input"))',
}
RECORD_FIRST_RENDER = """
    window.drawn = new Promise((resolve) => {
      const end = () => resolve(performance.now());
      const poll = () => (document.querySelector("h2") ? end() : requestAnimationFrame(poll));
      poll();
    });
"""
GET_LOAD_TIME = 'return performance.getEntriesByType("navigation")[0].loadEventEnd'


def write_page(arguments: argparse.Namespace, page: Path) -> None:
    """Write a report of `arguments.utterances` entries, repeating the lattices under new ids."""
    documents = read_documents(arguments.documents)
    explainer = Explainer()
    groups = itertools.groupby(
        read_lattices(arguments.lattices), lambda lattice: documents[lattice.id]
    )
    outcomes = (outcome for _, lattices in groups for outcome in explainer.explain(lattices))
    originals = list(filter_errors(outcomes, raise_error))
    transcripts = read_transcripts(arguments.ref)
    explanations: list[Account] = []
    references = {}
    for index, explanation in zip(range(arguments.utterances), itertools.cycle(originals)):
        explanations.append({**explanation, "id": f"{explanation['id']}-{index}"})
        references[explanations[-1]["id"]] = transcripts[explanation["id"]]
    start_time = time.process_time()
    write_report(explanations, page, references)
    print(f"{statistics.mean(map(len, references.values())):.0f} words an utterance")
    print(
        f"written in {time.process_time() - start_time:.1f} s: {page.stat().st_size / 1e6:.1f} MB"
    )


def time_page(browser: Any, page: Path) -> dict[str, float]:
    browser.get("about:blank")
    browser.get(page.as_uri())
    times = {
        "the list and the first details": browser.execute_script("return window.drawn"),
        "the whole file": browser.execute_script(GET_LOAD_TIME),
    }
    for name, action in ACTIONS.items():
        times[name] = browser.execute_script(
            f"const start_time = performance.now(); {action}; return performance.now() - start_time"
        )
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("lattices")
    parser.add_argument("--ref", required=True)
    parser.add_argument("--documents", required=True)
    parser.add_argument("--utterances", type=int, default=10_000)
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium") or ""
    for flag in FLAGS + ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0):
        options.add_argument(flag)
    with tempfile.TemporaryDirectory() as directory:
        page = Path(directory, "report.html")
        write_page(parser.parse_args(), page)
        service = webdriver.ChromeService(shutil.which("chromedriver"))
        with webdriver.Chrome(options, service) as browser:
            browser.execute_cdp_cmd(
                "Page.addScriptToEvaluateOnNewDocument", {"source": RECORD_FIRST_RENDER}
            )
            runs = [time_page(browser, page) for _ in range(REPEATS)]
    for name in runs[0]:
        print(f"{name}: {statistics.median(run[name] for run in runs):.0f} ms")


if __name__ == "__main__":
    main()
