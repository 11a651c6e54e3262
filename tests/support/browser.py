"""A page in a real browser."""

import json
import os
import shutil
import subprocess

import lxml.html

from support.optional import need

FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --enable-logging=stderr --window-size=1200,4000"
)
USER = """<script>
const found = [];
const click = (selector) => {
  document.querySelector(selector).dispatchEvent(new MouseEvent("click", { bubbles: true }));
};
const texts = (selector) =>
  [...document.querySelectorAll(selector)]
    .filter((element) => !element.closest("[hidden]"))
    .map((element) => element.textContent);
const lines = (selector) => {
  const chart = document.querySelector(`${selector} .chart`);
  draw(chart);
  return chart.data.map(({ name, y }) => [name ?? "", Math.min(...y), Math.max(...y)]);
};
%s
document.body.dataset.found = JSON.stringify(found);
</script></body>"""


def in_browser(path):
    """The page after its scripts have run. Any complaint in the console is a failure."""
    browser = need(shutil.which("chromium") or shutil.which("google-chrome"), "no Chromium")
    command = [browser, *FLAGS.split(), f"--user-data-dir={path.parent / 'profile'}"]
    command += ["--no-sandbox"] * (os.name == "posix" and os.geteuid() == 0)
    command += ["--virtual-time-budget=3000", "--dump-dom", path.as_uri()]
    done = subprocess.run(command, capture_output=True, timeout=180, check=True)
    assert b"CONSOLE" not in done.stderr, done.stderr.decode()
    return lxml.html.fromstring(done.stdout, parser=lxml.html.HTMLParser(huge_tree=True))


def after_using(path, script):
    """What a script, which acts as a user of a run's report would, has pushed onto `found`."""
    head, _, tail = path.read_text(encoding="utf-8").rpartition("</body>")
    path.write_text(head + USER % script + tail, encoding="utf-8")
    return json.loads(in_browser(path).body.get("data-found"))
