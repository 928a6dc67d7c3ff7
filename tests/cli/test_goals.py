"""Subgroups, sets and abstention through files, from certify or learn to monitor and report."""

import json

import numpy as np
import polars as pl
import pytest

from tests.support import run, run_json

LABELS = np.array(["cat", "dog", "fox"])
SCORES = [f"--class-score={label}=p_{label}" for label in LABELS]
GROUPS = ("--group", "question", "--per", "row")


def make_table(seed, n=1500):
    rng = np.random.default_rng(seed)
    p = rng.dirichlet([0.15] * 3, n).round(5)
    truth = LABELS[(rng.random(n)[:, None] > p.cumsum(axis=1)[:, :2]).sum(axis=1)]
    topic = rng.choice(["law", "<b>", "rare"], n // 3, p=[0.55, 0.44, 0.01]).repeat(3)
    return pl.DataFrame(
        {
            "question": rng.permutation(n)[: n // 3].repeat(3),
            "topic": topic,
            "truth": truth,
            "label": LABELS[p.argmax(axis=1)],
            "ok": LABELS[p.argmax(axis=1)] == truth,
            "sure": p.max(axis=1),
            **{f"p_{label}": column for label, column in zip(LABELS, p.T, strict=True)},
            "y": (p[:, 0] + rng.normal(0, np.where(topic == "law", 1, 4))).round(4),
            "is_cat": np.where(truth == "cat", "yes", "no"),
        }
    )


def count_failures(event, answers, rows):
    """Return how many rows a claim is about, and how many fail, from what `apply` wrote."""
    if "falls outside" in event:
        return len(rows), int((~rows["y"].is_between(answers["low"], answers["high"])).sum())
    if "lacks its label" in event:
        held = [answers[f"may_be_{label}"][at] for at, label in enumerate(rows["truth"])]
        return len(rows), held.count(False)
    wrong = ~rows["ok"] if "label" in answers else answers["prediction"] != rows["truth"]
    answered = wrong.filter(~answers["abstains"]) if "abstains" in answers else wrong
    return len(answered), int(answered.sum())


CERTIFY = ("certify", "--target", "truth")
LEARN = ("learn", "--target", "truth", "--columns", "p_cat,p_dog,p_fox", "--model", "linear")
RUNS = {
    "labels": (*CERTIFY, "--prediction", "label"),
    "intervals": ("certify", "--target", "y", "--prediction", "p_cat", "--target-risk", 0.2),
    "sets": (*CERTIFY, *SCORES, "--target-risk", 0.1),
    "abstention": (
        *CERTIFY,
        "--prediction=label",
        "--score=sure",
        "--abstain",
        "--target-risk=.15",
    ),
    "abstained passes": (
        "certify",
        "--passed=ok",
        "--score=sure",
        "--abstain",
        "--target-risk=.15",
    ),
    "learnt sets": (*LEARN, "--target-risk", 0.1),
    "learnt abstention": (*LEARN, "--target-risk", 0.2, "--abstain"),
}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tables")
    make_table(0).write_csv(folder / "rows.csv")
    make_table(1, 300).write_csv(folder / "new.csv")
    return folder / "rows.csv", folder / "new.csv"


@pytest.mark.parametrize("name", RUNS)
def test_each_goal_by_subgroup_is_verified_applied_and_watched(name, files, tmp_path):
    (rows, new), out, (command, *options) = files, tmp_path / "out", RUNS[name]
    made = run_json(command, rows, *options, "--by", "topic", "--independent", "--out", out)
    assert [each["subgroup"] for each in made["subgroups"]] == ["<b>", "law", "rare"]
    assert made["subgroups"][-1]["needed"] > 20
    assert run("verify", out, rows).exit_code == 0

    assert run("apply", out, new, "--out", tmp_path / "answers.csv").exit_code == 0
    answers = pl.read_csv(tmp_path / "answers.csv").filter(topic="law")
    answers = answers.drop("label") if command == "learn" else answers
    watch = next(w for w in run_json("monitor", out, new)["watches"] if "is 'law'" in w["event"])
    assert (watch["cases"], watch["failed"]) == count_failures(watch["event"], answers, answers)


@pytest.mark.parametrize(
    "options",
    [
        ("certify", "--passed", "ok", *GROUPS, "--by", "topic"),
        ("certify", "--passed", "ok", "--group", "question", "--by", "topic"),
        (*RUNS["sets"], "--per-class", "--independent"),
        (*RUNS["sets"], *GROUPS, "--by", "topic"),
        (*RUNS["abstention"], *GROUPS),
        (*RUNS["intervals"], *GROUPS, "--by", "topic"),
        (
            "certify",
            "--target=is_cat",
            "--score=p_cat",
            "--target-risk=yes=.2",
            *GROUPS,
            "--by=topic",
        ),
    ],
    ids=range(7),
)
def test_a_recount_for_another_release_finds_no_fault_and_a_forged_part_is_found(
    options, files, tmp_path
):
    rows, out = files[0], tmp_path / "out"
    run_json(options[0], rows, *options[1:], "--out", out)
    stated = json.loads((out / "certificate.json").read_text())
    # A replay that differs in any word confirms nothing, so the evidence is counted again.
    stated |= {"release": "0.3.9", "method": "another"}
    (out / "certificate.json").write_text(json.dumps(stated))
    assert (done := run("verify", out, rows)).exit_code == 3, done.output
    stated["parts"][0]["n"] += 1
    (out / "certificate.json").write_text(json.dumps(stated))
    assert run("verify", out, rows).exit_code == 1


def test_an_evaluation_by_topic_gets_a_table_and_a_page(tmp_path):
    runs, out = tmp_path / "runs.jsonl", tmp_path / "out"
    table = make_table(0).sort("topic", "question").select("question", "topic", "ok")
    table.write_ndjson(runs)
    done = run("certify", runs, "--passed", "ok", *GROUPS, "--by", "topic", "--out", out)
    assert done.exit_code == 0, done.output
    law = table.filter(topic="law").group_by("question").agg(pl.col("ok").all())["ok"]
    shown = next(line.split() for line in done.stdout.splitlines() if line.startswith("law"))
    n, k = map(int, shown[1:3])
    # A tenth of the questions only names the topics.
    assert 0 < len(law) - n <= table["question"].n_unique() / 10 + 1
    assert 0 <= (~law).sum() - k <= len(law) - n
    assert run("report", out, runs, "--out", tmp_path / "page.html").exit_code == 0
    page = (tmp_path / "page.html").read_text()
    assert "<td>&lt;b&gt;</td>" in page
    assert "too small" in page


def test_a_missing_score_or_subgroup_gets_the_cautious_answer(files, tmp_path):
    out, new = tmp_path / "out", tmp_path / "new.csv"
    run_json("certify", files[0], *RUNS["sets"][1:], "--by=topic", "--independent", "--out", out)
    new.write_text("topic,p_cat,p_dog,p_fox\nlaw,,0,1\n,0,0,1\nart,0,0,1\n")
    done = run("apply", out, new)
    assert [line.split(",")[-3:] for line in done.stdout.splitlines()[1:]] == [
        ["true", "false", "true"],
        *[["true"] * 3] * 2,
    ]
    assert "2 rows of a subgroup without a claim" in done.stderr
    assert run("report", out, "--out", tmp_path / "page.html").exit_code == 0


def test_a_handful_of_groups_asks_whether_subgroups_were_meant(files):
    options = ("certify", files[0], "--passed", "ok", "--group", "topic")
    done = run(*options)
    assert (done.exit_code, "--by topic" in done.output) == (2, True)
    assert run_json(*options, "--independent")["certificate"]["n"] == 3
