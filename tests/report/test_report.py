import json
import os
import re
import shutil
import subprocess
from html.parser import HTMLParser
from pathlib import Path

import cvxpy as cp
import numpy as np
import pandas as pd
import polars as pl
import pytest

import riskcert as rc
from riskcert.certificate import Claim, certify
from riskcert.errors import FileError
from tests.support import run, run_json

EXAMPLES = Path(__file__).parents[2] / "examples"
MARKUP = "<img src=x onerror=document.title=1>$\\frac$</td>{{7*7}}"
# Runs in a frame of the given width, and leaves what it measures in the outer page.
PROBE = """<iframe src="report.html" width="{width}" onload="
  const page = this.contentDocument, all = (tags) => [...page.querySelectorAll(tags)];
  document.body.textContent = JSON.stringify({{
    claim: page.querySelector('h1').innerText,
    title: page.title,
    plots: all('figure svg').map((plot) => plot.getBoundingClientRect().height),
    cells: all('th, td').map((cell) => cell.textContent),
    fetched: this.contentWindow.performance.getEntriesByType('resource').length,
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
  }})"></iframe>"""


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.links, self.text = [], [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name.endswith(("href", "src"))]

    def handle_data(self, data):
        self.text += data


def page_of(folder, *arguments):
    return Page(Path(run_json("report", folder, *arguments)["report"]).read_text("utf-8"))


@pytest.fixture(scope="module")
def marked_up(tmp_path_factory):
    """A per-class certificate whose column name and label are markup, with its page."""
    folder = tmp_path_factory.mktemp("marked")
    frame = pl.read_csv(EXAMPLES / "welds.csv").rename({"speed": MARKUP})
    frame.with_columns(pl.col("verdict").replace("weak", MARKUP)).write_csv(folder / "table.csv")
    options = ["--target", "verdict", "--model", "linear", "--per-class", "--out", folder]
    run_json("learn", folder / "table.csv", *options)
    return folder, page_of(folder, folder / "table.csv")


def test_the_page_holds_the_claims_and_users_text_stays_text(marked_up):
    folder, page = marked_up
    certificate = rc.load_certificate(folder / "certificate.json")
    for text in [claim.sentence() for claim in (certificate, *certificate.parts)]:
        assert text in page.text
    for text in (*certificate.assumptions, MARKUP, "riskcert verify"):
        assert text in page.text
    assert page.tags.count("svg") == 2
    assert not {"img", "script", "link", "iframe"} & set(page.tags)
    assert all(link.startswith("#") for link in page.links)


@pytest.mark.parametrize("width", [360, 1100])
def test_in_a_browser(marked_up, width, tmp_path):
    if (chromium := shutil.which("chromium") or shutil.which("google-chrome")) is None:
        pytest.skip("Chromium is not on the PATH.")
    folder, _ = marked_up
    (folder / "probe.html").write_text(PROBE.format(width=width))
    flags = [
        "--headless",
        "--disable-gpu",
        "--disable-quic",
        "--no-first-run",
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
        "--allow-file-access-from-files",
        "--dump-dom",
    ]
    flags += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [chromium, *flags, f"--user-data-dir={tmp_path}", (folder / "probe.html").as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout
    seen = json.loads(Page(dom).text)
    assert seen["claim"] == rc.load_certificate(folder / "certificate.json").sentence()
    assert (seen["title"], seen["fetched"], seen["overflow"]) == ("Risk certificate", 0, 0)
    assert len(seen["plots"]) == 2
    assert min(seen["plots"]) > 150
    assert MARKUP in seen["cells"]


@pytest.mark.parametrize("shape", ["box", "ball", "ellipsoid"])
def test_a_region_is_drawn_with_the_values_of_its_rows(shape, tmp_path):
    frame = pl.read_csv(EXAMPLES / "pumps.csv").rename({"flow": MARKUP})
    frame.write_csv(tmp_path / "table.csv")
    made = run_json("region", tmp_path / "table.csv", "--shape", shape, "--out", tmp_path)
    page, row = page_of(tmp_path, tmp_path / "table.csv"), made["certificate"]["support"][0]
    assert "".join(f"{value:g}" for value in (row, row + 2, *frame.row(row))) in page.text
    assert (page.tags.count("svg"), page.tags.count("img")) == (3, 0)


def test_a_private_page_shows_the_rule_and_no_rows(tmp_path):
    schema = ["--schema", EXAMPLES / "patients.toml", "--epsilon", 1]
    run_json("private", EXAMPLES / "patients.csv", *schema, "--out", tmp_path)
    page = page_of(tmp_path)
    assert str(rc.audit.load_result(tmp_path)) in page.text
    assert not re.search("fingerprint|2,?000|rows that", page.text)


def test_a_sweep_shows_its_design_and_trade_off(tmp_path):
    program = json.loads((EXAMPLES / "cooling.json").read_text()) | {"rho": [1, 10]}
    (tmp_path / "program.json").write_text(json.dumps(program))
    made = run_json("scenario", tmp_path / "program.json", EXAMPLES / "heat.csv", "--out", tmp_path)
    page = page_of(tmp_path)
    assert all(f"x[{j}]{value!r}" in page.text for j, value in enumerate(made["x"]))
    assert "0.01*delta[2] - 1.2" in page.text
    assert "Cost against risk" in page.text


@pytest.mark.parametrize("container", [np.asarray, pd.DataFrame, lambda z: (z[:, 0], z[:, 1])])
def test_python_samples_are_shown(container):
    samples = container(np.array([[0.25, 7.5], [1, 1], [2, 0]]))
    page = Page(rc.report.render(rc.learn.smallest_region(samples).certificate, samples))
    assert "00.257.5" in page.text


@pytest.mark.parametrize(
    "evidence",
    [
        {"k": 0, "n": 10**12, "beta": 1e-300, "theorem": "holdout"},
        {"k": 3, "n": 3, "beta": 0.9, "theorem": "two-sided-compression"},
        {"k": 5000, "n": 10**5, "beta": 0.01, "expected_k": 4000, "unit": "group"},
    ],
)
def test_extreme_certificates_get_a_small_page(evidence, tmp_path):
    counts = {name: evidence[name] for name in ("k", "n", "unit") if name in evidence}
    stated = {name: evidence[name] for name in evidence if name not in counts}
    claim = Claim(event="it fails", method="test", **stated)
    certificate = certify(claim, support=range(counts["k"]), **counts)
    rc.report.save(certificate, tmp_path / "page.html")
    html = (tmp_path / "page.html").read_text("utf-8")
    assert certificate.sentence() in Page(html).text
    assert len(html) < 200_000


def test_no_page_for_what_does_not_verify_and_none_overwritten(tmp_path):
    run_json("region", EXAMPLES / "pumps.csv", "--out", tmp_path)
    assert "does not verify" in run("report", tmp_path, EXAMPLES / "batteries.csv").stderr
    assert not (tmp_path / "report.html").exists()
    page = tmp_path / "pages" / "pumps.html"
    assert run_json("report", tmp_path / "certificate.json", "--out", page) == {"report": str(page)}
    assert "--force" in run("report", tmp_path, "--out", page).stderr
    honest = rc.load_certificate(tmp_path / "certificate.json")
    with pytest.raises(FileError, match="details are damaged"):
        rc.report.render(honest.recomputed(details={"path": {"picked": [0, 1], "violators": "x"}}))


def test_a_design_is_shown_by_name_with_its_program_and_what_binds(tmp_path):
    run_json("scenario", EXAMPLES / "cooling.toml", EXAMPLES / "heat.csv", "--out", tmp_path)
    text = page_of(tmp_path).text
    assert "shared72.16" in text
    assert "100*east + 100*west + 130*shared" in text
    assert "both_halls" in text.partition("The constraints that bind")[2]


def test_a_result_from_python_shows_its_design_as_text():
    z, x = np.random.default_rng(0).random((500, 2)), cp.Variable(2, name="<b>size")
    result = rc.scenario.solve(cp.Minimize(cp.sum(x)), lambda z: {"<i>": [z <= x]}, z, risk=0.1)
    page = rc.report.render(result)
    assert f"&lt;b&gt;size[1]</th><td><code>{x.value[1].item()!r}" in page
    assert "Cost against risk" in page
    assert "<b>" not in page
    assert "<i>" not in page


def test_a_run_of_picks_shows_its_path():
    z = np.random.default_rng(0).normal(size=(200, 3))
    result = rc.pick_to_learn(z, lambda z, _: z.max(0, initial=-9), lambda x, z: (z - x).max(1))
    assert "The pick path" in rc.report.render(result, z)
