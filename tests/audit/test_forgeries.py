"""No edit of a claim is confirmed, whichever release the file names."""

import json
import shutil
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.linear_model import LogisticRegression, Ridge

import riskcert as rc
from riskcert.audit import verification
from riskcert.certificate import Rows
from riskcert.errors import SolverError
from tests.support import run, run_json

EXAMPLES = Path(__file__).parents[2] / "examples"
GIVEN = "certify inspections --target truth"
PER_ROW = "--group lot --per row"
RUNS = {
    "box": "region pumps",
    "region at risk": "region pumps --shape ellipsoid --target-risk 0.1",
    "labels": f"{GIVEN} --prediction label --per-class",
    "outcomes": "certify runs --passed ok",
    "misses": f"{GIVEN} --score p --target-risk fault=0.1",
    "precision": f"{GIVEN} --score p --target-precision fault=0.7",
    "loss": "certify inspections --target depth --prediction estimate --loss absolute --cap 1",
    "intervals": "learn pumps --target flow --model linear",
    "picks": "learn welds --target verdict --model linear --method p2l --per-class",
    "vectors": "learn welds --target verdict --method svm",
    "design": "scenario cooling.toml heat",
    "design at risk": "scenario cooling.toml heat --target-risk 0.1",
    "shares": f"certify lots --target truth --prediction label --per-class {PER_ROW}",
    "share threshold": f"certify lots --target truth --score p --target-risk fault=0.3 {PER_ROW}",
    "share path": f"certify lots --target truth --score p --target-precision fault=0.5 {PER_ROW}",
    "picks per row": f"learn lots --target truth --model linear --method p2l {PER_ROW}",
    "box per row": f"region lots {PER_ROW}",
    "region at risk per row": f"region lots --target-risk 0.2 {PER_ROW}",
}
QUICK = ("box", "labels")
KINDS = [k if k in QUICK else pytest.param(k, marks=pytest.mark.slow) for k in RUNS]
# These claim nothing. The replay's own are shown in their place.
REMARKS = {"notes", "details", "settings", "release", "format", "version"}
OTHER_WORDS = {
    "theorem": "any-compression",
    "unit": {"sample": "group", "group": "sample"},
    "per": {"row": "group", "group": "row"},
    "kind": "compression",
}


@pytest.fixture(scope="module")
def make(tmp_path_factory):
    """A function from a kind of certificate to its folder and its table."""
    root = tmp_path_factory.mktemp("made")
    inspections = pl.read_csv(EXAMPLES / "inspections.csv").head(600)
    is_right = pl.col("truth") == pl.col("label")
    inspections.with_columns(lot=pl.int_range(pl.len()) // 4).write_csv(root / "lots.csv")
    inspections.select(ok=is_right).write_csv(root / "runs.csv")
    files = {path.stem: path for path in (*EXAMPLES.glob("*.csv"), *root.glob("*.csv"))}

    @cache
    def made(kind):
        words = RUNS[kind].split()
        table = files[words[2 if words[0] == "scenario" else 1]]
        paths = {table.stem: table, "cooling.toml": EXAMPLES / "cooling.toml"}
        run_json(*(paths.get(word, word) for word in words), "--out", root / kind)
        return root / kind, table

    return made


@pytest.fixture
def check(make, kind, tmp_path, monkeypatch):
    """A function that verifies the JSON of a certificate in the place of the honest one."""
    (folder, path), replays = make(kind), {}
    shutil.copytree(folder, tmp_path / "copy")
    table, replay = rc.tables.read_table(path), verification.replay_recipe

    def replay_once(recipe, table):
        key = json.dumps(recipe)
        return replays[key] if key in replays else replays.setdefault(key, replay(recipe, table))

    def checked(content, **edits):
        (tmp_path / "copy/certificate.json").write_text(json.dumps(content | edits))
        return rc.audit.verify(tmp_path / "copy", table)

    monkeypatch.setattr(verification, "replay_recipe", replay_once)
    checked.honest = rc.load_certificate(folder / "certificate.json")
    return checked


def altered(name, value):
    if name in OTHER_WORDS:
        other = OTHER_WORDS[name]
        return other[value] if isinstance(other, dict) else other
    if name == "tolerance":
        return 2 * (value or 1)
    if name == "loss_range":
        return [0.0, 0.5]
    match value:
        case None:
            return 1
        case int():
            return value + 1
        case float():
            return value * 0.99 or 0.5
        case str():
            return f"{value} at most"
        case []:
            return {"support": [0], "losses": [0.0]}.get(name)
    return value[:-1]


def each_edit(content):
    for name in content.keys() - REMARKS:
        if (value := altered(name, content[name])) is not None:
            yield name, content | {name: value}
    for name, part in each_edit(content["parts"][0]) if content["parts"] else ():
        yield f"parts.{name}", content | {"parts": [part, *content["parts"][1:]]}


@pytest.mark.parametrize("kind", KINDS)
def test_no_edited_field_is_confirmed(check):
    honest = check.honest.to_dict()
    assert check(honest).status == check(honest, release="0.2.1").status == 0
    for name, forged in each_edit(honest):
        assert check(forged).status == 1, name
        found = check(forged, release="9.0.0")
        assert not found, name
        assert found.replay is None, name


@pytest.mark.parametrize("kind", KINDS)
def test_a_recount_refutes_better_evidence_and_not_the_true(check, monkeypatch):
    def fail(recipe, table):
        raise SolverError("The solver is not installed here.")

    honest = check.honest
    forgeries = {"more samples": honest.recomputed(n=honest.n + 1, losses=(*honest.losses, 0.0))}
    if honest.loss_range is not None:
        halved = honest.recomputed(losses=tuple(loss / 2 for loss in honest.losses))
        assert check(halved.to_dict(), release="9.0.0").status == 1
    elif honest.losses:
        halved = tuple(loss / 2 for loss in honest.losses)
        forgeries["smaller shares"] = honest.recomputed(losses=halved)
    else:
        none = {"k": 0, "support": Rows(), "details": {}}
        forgeries["another theorem"] = honest.recomputed(
            **none, theorem="pick-budget", budget=0, target=None, largest_k=None
        )
        if honest.counts_failures or honest.budget is not None:
            forgeries["no failures"] = honest.recomputed(**none)
    if honest.theorem == "holdout":
        forgeries["failures dropped"] = honest.recomputed(**none, n=honest.n - honest.k)
    if honest.kind == "scenario" and honest.budget is not None:
        # Only a replay shows which scenarios it set aside, and neither edit beats its target.
        del forgeries["more samples"], forgeries["no failures"]

    monkeypatch.setattr(verification, "replay_recipe", fail)
    found = check(honest.to_dict())
    assert found.status == 3, found.mismatches
    for name, forged in forgeries.items():
        assert check(forged.to_dict(), release="9.0.0").status == 1, name


@pytest.mark.parametrize("kind", ["labels"])
@pytest.mark.parametrize("release", ["0.2.1", "9.0.0"])
def test_classes_cannot_trade_their_bounds(check, release):
    content = check.honest.to_dict() | {"release": release}
    first, second = content["parts"]
    for name in ("event", "settings"):
        first[name], second[name] = second[name], first[name]
        assert check(content).status == 1


@pytest.mark.parametrize("kind", ["labels"])
def test_a_file_cannot_hide_behind_what_it_leaves_out(check, tmp_path):
    honest = check.honest
    forged = honest.recomputed(k=0, support=Rows()).to_dict()
    forged["settings"]["recipe"]["scikit_learn"] = "0.1"
    assert check(forged).status == 1
    (tmp_path / "copy/model.skops").unlink()
    assert "outside the support" in check(forged).mismatches[0]


@pytest.mark.parametrize("kind", ["region at risk"])
def test_a_field_that_is_left_out_is_compared_too(check):
    content = check.honest.to_dict()
    del content["event_id"]
    assert check(content).status == 1


@pytest.mark.parametrize("kind", ["design"])
def test_what_another_processor_may_round_otherwise_is_no_mismatch(check):
    assert check(check.honest.to_dict(), tolerance=1.2 * check.honest.tolerance).status == 3


@pytest.mark.parametrize("kind", ["intervals"])
def test_beta_is_shared_as_the_recipe_shares_it(check):
    assert check.honest.shares == 2
    found = check(check.honest.recomputed(shares=1).to_dict(), release="0.2.1")
    assert any("share beta" in text for text in found.mismatches)


@pytest.mark.parametrize("kind", ["labels"])
def test_what_is_not_confirmed_exits_3_and_its_page_says_so_first(check, make, tmp_path):
    folder, table = tmp_path / "copy", make("labels")[1]
    check(check.honest.to_dict(), release="9.0.0", event="a real fault is missed")
    done = run("verify", folder, table)
    assert (done.exit_code, done.stdout[:13]) == (3, "Not confirmed")
    assert "Not confirmed" in run("report", folder, table).stdout
    page = (folder / "report.html").read_text("utf-8")
    assert page.index("<strong>Not confirmed") < page.index("<h1>")
    assert "Not confirmed" not in rc.report.render(make("labels")[0], table)


def test_a_page_shows_the_shares_of_a_claim_per_row(make):
    page = rc.report.render(*make("shares"))
    assert "a random row of a new group" in page
    assert "Groups with a failure" in page
    assert "Risk against k" not in page


def test_a_model_from_python_is_checked_by_name_and_its_failures_are_counted(tmp_path):
    generator = np.random.default_rng(0)
    X = pd.DataFrame(
        {"a": generator.normal(size=900).astype("float32"), "b": generator.integers(9, size=900)}
    )
    y = pd.Series(X.a + generator.normal(size=900) > 0, name="label").astype(int)
    pd.concat([y, X.b, X.a, X.b.rename("other")], axis=1).to_csv(
        table := tmp_path / "t.csv", index=False
    )
    estimator = rc.CertifiedClassifier(LogisticRegression(), target_risk={1: 0.1})
    rc.workflows.save_model(estimator.fit(X, y), tmp_path / "good", X, target="label")
    found = rc.audit.verify(tmp_path / "good", table)
    assert found.status == 3, found.mismatches
    assert "model.skops fails on no counted sample outside the support." in found.checked
    for data in (table, (X, y)):
        found = rc.audit.verify(tmp_path / "good", data, procedure=estimator)
        assert found, found.mismatches

    other = rc.CertifiedClassifier(LogisticRegression(), target_risk={0: 0.1}).fit(X, y)
    rc.workflows.save_model(other, tmp_path / "wrong", X, target="label")
    shutil.copy(tmp_path / "good/certificate.json", tmp_path / "wrong")
    assert run("verify", tmp_path / "wrong", table).exit_code == 1
    assert rc.audit.verify(tmp_path / "wrong", (X, y), procedure=estimator).status == 1


def test_intervals_from_python_are_recounted_for_each_row_of_a_group(tmp_path):
    frame = pl.read_csv(table := EXAMPLES / "batteries.csv")
    X, y = frame.select("load", "temperature"), frame["capacity"]
    estimator = rc.CertifiedRegressor(Ridge(), target_risk=0.3, per="row")
    rc.workflows.save_model(estimator.fit(X, y, groups=frame["battery"]), tmp_path, X)
    assert run("verify", tmp_path, table, "--group", "battery").exit_code == 3
    honest = estimator.certificate_
    honest.recomputed(losses=tuple(s / 2 for s in honest.losses)).save(
        tmp_path / "certificate.json"
    )
    assert "larger share" in run("verify", tmp_path, table, "--group", "battery").stdout


@pytest.fixture
def record(tmp_path):
    load = 100 + np.random.default_rng(0).standard_t(4, 400).round(2)
    frame = pl.DataFrame({"day": np.datetime64("2020-01-01") + np.arange(400), "load": load})
    frame.write_csv(tmp_path / "load.csv")
    return frame, tmp_path / "load.csv"


def test_a_tracking_certificate_is_replayed_and_drawn(record, tmp_path):
    (frame, table), path = record, tmp_path / "out/certificate.json"
    run_json("track", table, "--target", "load", "--out", path.parent)
    honest = json.loads(path.read_text())
    assert rc.load_certificate(path).to_dict() == honest
    assert run_json("verify", path, table)["replayed"]
    assert not run_json("verify", path)["replayed"]
    page = rc.report.render(path, table)
    assert rc.load_certificate(path).sentence() in page
    assert (page.count("<svg"), rc.report.render(path).count("<svg")) == (1, 0)
    assert "no saved result" in run("apply", path.parent, table).stderr
    frame[1:].write_csv(tmp_path / "other.csv")
    assert run("verify", path, tmp_path / "other.csv").exit_code == 1
    limits = (saved := path.with_name("limits.csv")).read_text()
    pl.read_csv(saved, infer_schema_length=None).with_columns(pl.col("high") + 0.01).write_csv(
        saved
    )
    assert "other limits" in run("verify", path, table).stdout
    saved.write_text(limits)
    others = {"side": "upper", "for_class": True}
    for name in honest.keys() - REMARKS:
        forged = honest | {name: others.get(name) or altered(name, honest[name])}
        path.write_text(json.dumps(forged))
        assert rc.audit.verify(path, table).status == 1, name
        path.write_text(json.dumps(forged | {"release": "0.2.1"}))
        assert not rc.audit.verify(path, table), name


def test_a_run_that_went_on_from_a_state_is_confirmed_by_the_whole_record(record, tmp_path):
    (frame, whole), batch = record, tmp_path / "batch.csv"
    options = ["--target", "load", "--state", tmp_path / "state.json", "--force"]
    for rows in (frame[:300], frame[300:]):
        rows.write_csv(batch)
        run_json("track", batch, *options, "--out", tmp_path / "out")
    assert run("verify", tmp_path / "out", batch).exit_code == 3
    assert run("verify", tmp_path / "out", whole).exit_code == 0


def test_limits_from_python_are_replayed_by_their_procedure(record):
    load = record[0]["load"].to_numpy()
    certificate = rc.online.track(load).certificate
    assert rc.audit.verify(certificate, load).status == 3
    assert rc.audit.verify(certificate, load, procedure=rc.online.track)
    assert rc.audit.verify(certificate, load[1:], procedure=rc.online.track).status == 1
