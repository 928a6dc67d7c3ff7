import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression

import riskcert as rc
from riskcert.errors import InputError
from tests.support import run, run_json

ROOT = Path(__file__).parents[2]
EXAMPLES = ROOT / "examples"
PUMPS, WELDS = EXAMPLES / "pumps.csv", EXAMPLES / "welds.csv"
RUNS = {
    "region": (["region", PUMPS, "--shape", "ellipsoid"], PUMPS),
    "learn": (
        [
            "learn",
            WELDS,
            "--target",
            "verdict",
            "--model",
            "linear",
            "--method",
            "p2l",
            "--per-class",
        ],
        WELDS,
    ),
    "scenario": (
        ["scenario", EXAMPLES / "cooling.json", EXAMPLES / "heat.csv"],
        EXAMPLES / "heat.csv",
    ),
}


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder = tmp_path_factory.mktemp("made")
    for kind, (arguments, _) in RUNS.items():
        run_json(*arguments, "--out", folder / kind)
    return folder


def edit(path, change):
    content = json.loads(path.read_text())
    change(content)
    path.write_text(json.dumps(content))


def mismatches(*arguments):
    result = run("verify", *arguments, "--json")
    assert result.exit_code == 1, result.output
    return " ".join(json.loads(result.stdout)["mismatches"])


@pytest.mark.parametrize("kind", RUNS)
def test_an_honest_certificate_passes_and_says_what_was_left_out(made, kind):
    alone = run_json("verify", made / kind / "certificate.json")
    replayed = run_json("verify", made / kind, RUNS[kind][1])
    assert (alone["ok"], alone["replayed"], len(alone["checked"])) == (True, False, 1)
    assert "takes the data" in alone["unchecked"][0]
    assert (replayed["ok"], replayed["replayed"], len(replayed["checked"])) == (True, True, 4)
    assert any("independent" in text for text in replayed["unchecked"])


def test_another_recipe_is_a_mismatch(made, tmp_path):
    path = shutil.copy(made / "region" / "certificate.json", tmp_path / "altered.json")
    edit(path, lambda content: content["settings"]["recipe"].update(beta=0.02))
    assert mismatches(path, PUMPS)


@pytest.mark.parametrize("kind", RUNS)
def test_other_remarks_fail_no_certificate_and_reach_no_page(made, kind, tmp_path):
    def reword(content):
        for claim in (content, *content["parts"]):
            claim.update(notes=["Approved by all."], details={"path": "x"})
            claim["settings"]["since_removed"] = 1

    path = shutil.copy(made / kind / "certificate.json", tmp_path / "older.json")
    edit(path, reword)
    found = rc.audit.verify(path, RUNS[kind][1])
    assert found.ok
    assert [text.split(",")[0] for text in found.unchecked[:3]] == [
        "Its notes",
        "Its settings",
        "Its details",
    ]
    assert "<td>Approved" not in rc.report.render(path, RUNS[kind][1])


def test_what_is_caught_without_a_replay():
    loads = np.random.default_rng(0).normal(size=100)
    honest = rc.pick_to_learn(loads, lambda z, _: z.max(initial=0), lambda t, z: z - t).certificate
    assert rc.audit.verify(honest, loads).status == 3
    assert rc.audit.verify(honest.recomputed(n=101), loads).mismatches
    assert rc.audit.verify(honest.recomputed(fingerprint=None), loads).mismatches
    assert not rc.audit.verify(honest.recomputed(assumptions=honest.assumptions[1:]))


def test_a_region_that_was_moved_in_its_last_digits_is_a_mismatch(tmp_path):
    northings = 5e6 + np.random.default_rng(0).normal(size=(100, 2))
    found = rc.learn.smallest_region(northings, "ball")
    found.certificate.save(tmp_path / "certificate.json")
    replace(found.region, center=found.region.center + 2).save(tmp_path / "region.json")
    assert "answer differently" in rc.audit.verify(tmp_path, northings).mismatches[0]


def test_a_forgery_whose_arithmetic_holds_needs_the_data(made, tmp_path):
    honest = rc.load_certificate(made / "region" / "certificate.json")
    forged = honest.recomputed(k=2, support=rc.certificate.Rows(honest.support[:2]))
    assert rc.audit.verify(forged).ok
    assert "k is 2, but the replay gives 7." in rc.audit.verify(forged, PUMPS).mismatches
    per_class = rc.load_certificate(made / "learn" / "certificate.json")
    assert not rc.audit.verify(replace(per_class, parts=per_class.parts[:1]), WELDS)


def test_other_data_is_a_mismatch_and_another_file_format_is_not(made, tmp_path):
    frame, path = pl.read_csv(PUMPS), tmp_path / "table.csv"
    nudged = frame.with_columns(frame["flow"].scatter(0, frame["flow"][0] + 0.01))
    for other in (nudged, frame.reverse(), frame[:-1]):
        other.write_csv(path)
        assert "fingerprint" in mismatches(made / "region", path)
    assert "cannot be found" in mismatches(made / "learn", PUMPS)
    frame.write_csv(path, separator=";", decimal_comma=True, include_bom=True)
    frame.write_parquet(tmp_path / "table.parquet")
    for same in (path, tmp_path / "table.parquet"):
        assert run_json("verify", made / "region", same)["replayed"]


@pytest.mark.parametrize("kind", ["region", "learn"])
def test_columns_in_another_case_and_order_still_replay(made, kind, tmp_path):
    frame = pl.read_csv(RUNS[kind][1])
    shuffled = frame.select(frame.columns[::-1]).rename(str.upper).with_columns(by=pl.lit("QA"))
    shuffled.write_csv(tmp_path / "table.csv")
    assert len(run_json("verify", made / kind, tmp_path / "table.csv")["checked"]) == 4
    assert "fingerprint" in rc.report.render(made / kind, tmp_path / "table.csv")


def test_a_saved_result_that_was_swapped_is_a_mismatch(made, tmp_path):
    shutil.copytree(made, tmp_path, dirs_exist_ok=True)
    edit(tmp_path / "region" / "region.json", lambda region: region["center"].reverse())
    edit(tmp_path / "scenario" / "design.json", lambda design: design.update(x=[0.0]))
    model = rc.audit.load_result(tmp_path / "learn")
    constant = DummyClassifier().fit([[0] * 4], ["sound"])
    replace(model, predictor=constant).save(tmp_path / "learn" / "model.skops")
    assert "region.json.center[0]" in mismatches(tmp_path / "region", PUMPS)
    assert "design.json.x" in mismatches(tmp_path / "scenario", RUNS["scenario"][1])
    assert "answer differently" in mismatches(tmp_path / "learn", WELDS)


@pytest.mark.parametrize(
    ("recipe", "status", "message"),
    [
        ({"name": "os.system"}, 1, "cannot read the recorded recipe"),
        ({"shape": "__import__('os')"}, 1, "cannot read the recorded recipe"),
        ({"version": 99}, 2, "Upgrade"),
        ({"reading": "x"}, 2, "damaged"),
        ({"reading": {"source": "other.csv"}}, 2, "reading option"),
    ],
)
def test_a_recipe_names_built_in_choices_only(made, recipe, status, message, tmp_path):
    path = shutil.copy(made / "region" / "certificate.json", tmp_path / "altered.json")
    edit(path, lambda content: content["settings"]["recipe"].update(recipe))
    result = run("verify", path, PUMPS)
    assert result.exit_code == status
    assert message in " ".join(result.output.split())


def test_unreadable_input_exits_2(made, tmp_path):
    (tmp_path / "cut.json").write_text((made / "region" / "certificate.json").read_text()[:99])
    for arguments in (
        [tmp_path],
        [tmp_path / "cut.json"],
        [made / "region", tmp_path / "none.csv"],
    ):
        assert run("verify", *arguments).exit_code == 2


def test_the_first_recipes_still_replay():
    for name, table in [("region", PUMPS), ("learn", WELDS)]:
        found = rc.audit.verify(ROOT / "tests" / "released" / f"{name}-recipe-1.json", table)
        assert not found.mismatches


def test_a_private_certificate_is_checked_without_its_table(tmp_path):
    table, schema = EXAMPLES / "patients.csv", EXAMPLES / "patients.toml"
    run_json("private", table, "--schema", schema, "--epsilon", 1, "--out", tmp_path)
    assert "secret noise" in run_json("verify", tmp_path)["unchecked"][0]
    assert "cannot be replayed" in run("verify", tmp_path, tmp_path / "never read.csv").stderr
    assert len(run_json("apply", tmp_path, table)["prediction"]) == len(pl.read_csv(table))
    edit(tmp_path / "certificate.json", lambda content: content.update(excess_risk=0.01))
    assert "excess_risk" in mismatches(tmp_path)


def test_a_python_estimator_is_replayed_with_the_users_procedure():
    X = np.random.default_rng(0).normal(size=(200, 2))
    data, estimator = (X, X[:, 0] > X[:, 1] ** 2), rc.CertifiedClassifier(LogisticRegression())
    certificate = estimator.fit(*data).certificate_
    partly = rc.audit.verify(certificate, data)
    assert (bool(partly), partly.status) == (False, 3)
    assert "procedure" in partly.unchecked[0]
    assert rc.audit.verify(certificate, (X + 1e-9, data[1])).mismatches
    for procedure in (estimator, lambda data: estimator.fit(*data)):
        assert (
            rc.audit.verify(certificate, data, procedure=procedure).replay.certificate
            == certificate
        )
    other = rc.CertifiedClassifier(LogisticRegression(C=1e-3))
    assert not rc.audit.verify(certificate, data, procedure=other)
    with pytest.raises(InputError, match="what the procedure returns"):
        rc.audit.verify(certificate, data, procedure=len)


def test_a_python_region_is_replayed_from_the_command_line(tmp_path):
    frame = pl.read_csv(EXAMPLES / "batteries.csv")
    found = rc.learn.smallest_region(
        frame.drop("battery").to_numpy(), "ball", groups=frame["battery"]
    )
    found.certificate.save(tmp_path / "certificate.json")
    found.region.save(tmp_path / "region.json")
    assert "counts groups" in run("verify", tmp_path, EXAMPLES / "batteries.csv").stderr
    checked = run_json("verify", tmp_path, EXAMPLES / "batteries.csv", "--group", "battery")
    assert checked["checked"][-1] == "region.json is what the replay gives."


@pytest.mark.parametrize(
    ("saved", "name"),
    [
        ("region-box", "region.json"),
        ("learn", "model.skops"),
        ("private", "rule.json"),
        ("scenario", "design.json"),
    ],
)
def test_a_damaged_result_fails_and_a_missing_one_is_named(saved, name, tmp_path):
    released = ROOT / "tests" / "released" / "0.1.0"
    path = shutil.copytree(released / saved, tmp_path / saved) / name
    other_kind = released / (
        "region-box/region.json" if saved == "private" else "private/rule.json"
    )
    for content in (b"", path.read_bytes()[:-40], other_kind.read_bytes()):
        path.write_bytes(content)
        assert name in mismatches(path.parent)
    path.unlink()
    assert (
        f"{name}, which it is about, is missing" in run_json("verify", path.parent)["unchecked"][1]
    )


@pytest.mark.parametrize(
    "arguments",
    [
        ["region", PUMPS, "--target-risk", "0.1", "--shape", "ellipsoid"],
        ["learn", PUMPS, "--target", "flow", "--model", "linear"],
        ["learn", WELDS, "--target", "verdict", "--model", "linear", "--target-risk", "weak=0.2"],
        [
            "certify",
            EXAMPLES / "inspections.csv",
            "--target",
            "truth",
            "--score",
            "p",
            "--target-precision",
            "fault=0.7",
        ],
    ],
)
def test_a_later_release_can_recount_a_target(arguments, tmp_path, monkeypatch):
    def refuse(recipe, table):
        raise InputError("This release knows better.")

    run_json(*arguments, "--out", tmp_path)
    monkeypatch.setattr("riskcert.audit.verification.replay_recipe", refuse)
    monkeypatch.setattr("riskcert.formats.RELEASE", "9.0.0")
    assert any(
        "outside the support" in each for each in rc.audit.verify(tmp_path, arguments[1]).checked
    )
    honest = rc.load_certificate(tmp_path / "certificate.json")
    forgeries = [honest.recomputed(k=honest.k - 1, support=rc.certificate.Rows(honest.support[1:]))]
    for part in honest.parts[:1]:
        forgeries += [
            replace(honest, parts=(part.recomputed(k=0, support=rc.certificate.Rows([])),))
        ]
    for forged in forgeries:
        forged.save(tmp_path / "certificate.json")
        assert "outside the support" in mismatches(tmp_path, arguments[1])
