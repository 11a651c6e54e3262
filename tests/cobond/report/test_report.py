import dataclasses
import os
import shutil
import subprocess

import lxml.html
import numpy as np

import cobond
from cobond.results.result import Result, Signals
from cobond.system import Column, Signal
from support import heating
from support.optional import need

MARKUP = '</script><b id="injected">bold</b>'
FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --enable-logging=stderr --window-size=1200,4000"
)


def in_browser(path):
    """The page after its scripts have run. Any complaint in the console is a failure."""
    browser = need(shutil.which("chromium") or shutil.which("google-chrome"), "no Chromium")
    command = [browser, *FLAGS.split(), f"--user-data-dir={path.parent / 'profile'}"]
    command += ["--no-sandbox"] * (os.name == "posix" and os.geteuid() == 0)
    command += ["--virtual-time-budget=3000", "--dump-dom", path.as_uri()]
    done = subprocess.run(command, capture_output=True, timeout=180, check=True)
    assert b"CONSOLE" not in done.stderr, done.stderr.decode()
    return lxml.html.fromstring(done.stdout, parser=lxml.html.HTMLParser(huge_tree=True))


def test_the_report_draws_everything_and_keeps_text_as_text(tmp_path):
    scenario = cobond.Scenario({"extends": "motor_cart", "description": MARKUP}, name=MARKUP)
    scenario.data["checks"] = [{"signal": "cart.x", "max": "1 mm"}]
    record = ["cart.x", "cart.theta", "copper.T"]
    comparison = cobond.compare(scenario, stop_time=2, record=record)
    page = in_browser(comparison.report(tmp_path / "report.html"))
    assert page.xpath("//*[@id='verdict']/strong/text()") == ["1 of 1 checks failed"]
    assert page.xpath("//h1/text()") == [MARKUP]
    assert not page.xpath("//*[@id='injected'] | //*[@src] | //link[not(@rel='icon')]")
    curves = [len(chart.find_class("js-line")) for chart in page.find_class("chart")]
    assert curves == [3, 3, 3, 1]
    assert page.find_class("mechanism")[0].xpath(".//output/text()") == ["t = 0.000 s"]
    assert len(page.find_class("diagram")[0].findall(".//rect")) == 5
    text = page.find(".//main").text_content()
    assert all(fmu["sha256"] in text for fmu in comparison.result.summary["fmus"].values())
    assert "Whole system" in text


def test_a_huge_run_gives_a_page_under_15_mb(tmp_path):
    small = cobond.run(heating.write(tmp_path))
    columns = tuple(Column(f"block.x{k}", Signal("block", "T"), "K", "é" * 999) for k in range(400))
    rows = np.random.default_rng(1).random((8000, 401))
    rows[:, 0] = np.linspace(0, 10, len(rows))
    system = dataclasses.replace(small.system, columns=columns)
    result = Result(system, rows, small.outcome, small.summary)
    comparison = cobond.Comparison(result, "equations", Signals(columns, rows[::-1]))
    assert comparison.report(tmp_path / "report.html").stat().st_size < 15e6
