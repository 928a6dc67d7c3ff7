"""Each job from its table to its result, in Chromium."""

import json
import shlex
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path
from urllib.request import urlopen

import pytest
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.support.ui import Select

from riskcert.web import examples
from tests.web.browsing import Person, open_chromium, served

pytestmark = pytest.mark.slow

EXAMPLES = Path(__file__).parents[2] / "examples"
MARKUP = "<img src=x onerror=alert(1)>"
DROP = """
const dataTransfer = new DataTransfer();
dataTransfer.items.add(new File([arguments[0]], "welds.csv"));
document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
"""


@pytest.fixture(scope="module")
def person(tmp_path_factory):
    if not (shutil.which("chromium") and shutil.which("chromedriver")):
        pytest.skip("Chromium and its driver are not on the PATH.")
    folder = tmp_path_factory.mktemp("page")
    with served(folder) as address, open_chromium() as driver:
        yield Person(driver, address)


def download(person, words):
    with urlopen(person.target(words).get_attribute("href")) as reply:
        return reply.read()


def upload(person, path):
    person.type("Choose a table", path)
    person.press("Read the table")


def test_limits_from_a_question_to_a_result_that_is_used_and_sent_on(person, tmp_path):
    rows = (EXAMPLES / "pumps.csv").read_text().splitlines()[1:]
    sums = (sum(float(row.split(",")[at]) for row in rows) for at in range(3))
    lines = [f"{MARKUP},pressure,temperature", *rows, ",".join(f"{each:.3f}" for each in sums)]
    (table := tmp_path / "my pumps.csv").write_text("\n".join(lines))
    person.start()
    upload(person, table)
    assert f"line {len(lines)}" in person.read("[role=alert]").lower()
    person.find("[name=answer][value*=drop]").click()
    person.press("Continue")
    assert person.read("th") == MARKUP
    person.choose_job("One row for each unit", "Limits around")
    # With no failure, the bound solves (1 - risk)^n = beta.
    best = float(person.read(".figure").rstrip("%")) / 100
    assert best == pytest.approx(1 - 0.01 ** (1 / len(rows)), rel=0.01)

    person.type("Share that may fall outside", 5)
    person.press("Certify")
    assert "between 0 and 1" in person.read("#target_risk-error")
    person.type("Share that may fall outside", 0.05)
    person.leave_by(person.driver.refresh)
    assert person.control("Share that may fall outside").get_attribute("value") == "0.05"
    person.leave_by(ActionChains(person.driver).double_click(person.target("Certify")).perform)
    sentence, address = person.finish(), person.driver.current_url
    assert "falls outside this box" in sentence
    assert person.find("figure img").size["width"] > 200
    assert MARKUP in person.read("main")
    person.leave_by(person.driver.back)
    person.press("Certify")
    assert person.driver.current_url == address
    assert "Earlier runs" not in person.read()

    (archive := tmp_path / "sent.zip").write_bytes(download(person, "Download the result"))
    command = [sys.executable, "-m", *shlex.split(person.read("#command"))]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    for name in ("result/certificate.json", "result/region.json"):
        assert zipfile.ZipFile(archive).read(name) == (tmp_path / name).read_bytes()

    (fresh := tmp_path / "new.csv").write_text(
        f"{lines[0]}\n" + "".join(f"{900 + n},6,60\n" for n in range(9))
    )
    person.press("Apply this result")
    person.type("Table", fresh)
    person.press("Apply")
    assert person.finish() == "Answered 9 rows."
    assert download(person, "Download the answers").decode().lower().count("false") == 9
    person.driver.get(address)
    person.press("Monitor this result")
    person.type("Table", fresh)
    person.press("Check")
    person.finish()
    assert "alarm" in person.read("h1.alarm").lower()

    person.start()
    person.press("Verify a result")
    person.type("Certificate", archive)
    person.type("Table", table)
    person.press("Verify")
    assert "replay" in person.finish().lower()
    assert not person.find("h1").get_attribute("class")


def test_a_model_from_a_dropped_table_with_a_target_for_one_class(person):
    person.start()
    person.leave_by(
        lambda: person.driver.execute_script(DROP, examples.EXAMPLES["welds"].write().decode())
    )
    person.choose_job("One row for each unit", "A model")
    person.pick("Column of the truth", "verdict")
    person.find("input[name=target_risk]").send_keys("0.2")
    Select(person.find("[name='target_risk.0']")).select_by_visible_text("faulty")
    person.unfold("More settings")
    person.pick("Model", "linear")
    person.press("Certify")
    assert "faulty" in person.finish()
    assert "--target-risk faulty=0.2" in person.read("#command")


def test_the_screen_still_asks_and_groups_are_counted(person):
    person.start(width=360)
    person.press("inspections.csv")
    person.choose_job("One row for each unit", "Another tool")
    person.press("Certify")
    person.finish()
    assert "batch" in person.read(".question")
    person.tick("Several rows come from one unit")
    person.press("Go on")
    person.tick("A random row")
    person.press("Continue")
    assert "300 units" in person.read("aside")
    person.tick("Another tool")
    person.press("Continue")
    person.press("Certify")
    assert "random row" in person.finish()
    assert "--group batch --per row" in person.read("#command")
    assert "Earlier runs" not in person.read()


def test_a_series_by_keyboard_in_a_narrow_window(person):
    def reach(words):
        for _ in range(40):
            ActionChains(person.driver).send_keys(Keys.TAB).perform()
            focused = person.driver.switch_to.active_element
            if focused.accessible_name.startswith(words):
                return
        pytest.fail(f"The keyboard does not reach {words}.")

    def key(*keys):
        return ActionChains(person.driver).send_keys(*keys).perform

    person.start(width=360)
    reach("load.csv")
    person.leave_by(key(Keys.ENTER))
    reach("Continue")
    person.leave_by(key(Keys.ENTER))
    reach("One row for each unit")
    person.leave_by(key(Keys.DOWN, Keys.DOWN, Keys.ENTER))
    assert person.read("fieldset").count("Limits for a series") == 1
    assert "A model" not in person.read("fieldset")
    reach("Continue")
    person.leave_by(key(Keys.ENTER))
    reach("Share that may fall outside")
    person.leave_by(key("0.1", Keys.ENTER))
    assert "10%" in person.finish()
    assert download(person, "limits.csv").startswith(b"day,forecast,load,low,high")


def test_a_design_in_words_with_a_slip(person):
    person.start()
    person.press("heat.csv")
    person.choose_job("One row for each unit", "The cheapest design")
    person.type("What to decide", "east")
    person.type("Cost or gain", "2*east")
    person.type("What must hold", "east >= 0\nhall: east >= 1 + eest_kw")
    person.press("Certify")
    person.finish()
    assert (person.read(".wrong pre"), person.read("mark")) == ("east >= 1 + eest_kw", "e")
    person.type("What must hold", "east >= 0\nhall: east >= 1 + east_kw")
    person.press("Certify")
    assert "violates this design" in person.finish()
    loads = [float(row.split(b",")[0]) for row in download(person, "heat.csv").split()[1:]]
    design = json.loads(download(person, "design.json"))
    assert design["x"] == pytest.approx([1 + max(loads)])


def test_declared_runs_share_beta_and_later_ones_list_them(person):
    person.start()
    person.press("pumps.csv")
    person.choose_job("One row for each unit", "Limits around")
    person.press("Declare this")
    person.pick("Shape", "ellipsoid")
    person.press("Certify this and")
    assert "confidence 99.5%" in person.finish()
    assert "With confidence 99% all of their claims hold" in person.read("#family")
    assert "Earlier runs" not in person.read()
    address = person.driver.current_url
    person.press("Delete this run")
    person.press("Delete it")
    person.driver.get(address)
    assert person.read("h1") == "This run was deleted."

    person.start()
    person.press("pumps.csv")
    person.tick("temperature")
    person.press("Continue")
    person.choose_job("One row for each unit", "Limits around")
    person.press("Certify")
    person.finish()
    for page in (person.read(), download(person, "Download the report").decode()):
        assert "no confidence can be stated" in page
        assert page.count("--beta 0.005") == 2
        assert page.count("(Deleted.)") == 1
