import pytest

from riskcert import bounds, private
from tests.support import run, run_json


@pytest.mark.parametrize("counts", ["50 1000", "--k 50 --n 1e3", "50 --n 1000", "1000 --k 50"])
def test_bound_takes_counts_by_place_or_by_name(counts):
    found = run_json("bound", *counts.split(), "--beta", 1e-6)
    assert (found["k"], found["n"], found["beta"]) == (50, 1000, 1e-6)
    assert found["risk"] == pytest.approx(0.097890386283196245, rel=1e-11)


@pytest.mark.parametrize(
    ("options", "risk"),
    [
        ("--expected-k 4", bounds.compression(4, 90, 0.01, expected_k=4)),
        ("--method two-sided", bounds.compression_interval(4, 90, 0.01)[1]),
        ("--method holdout", bounds.holdout(4, 90, 0.01)),
        ("--method a-priori --discarded 2", bounds.a_priori(4, 90, 0.01, discarded=2)),
        ("--method wait-and-judge", bounds.wait_and_judge(4, 90, 0.01)),
        ("--method any-compression", bounds.any_compression(4, 90, 0.01)),
    ],
)
def test_bound_offers_every_theorem(options, risk):
    assert run_json("bound", 4, 90, *options.split())["risk"] == risk


def test_bound_prints_outward_and_gives_its_conditions():
    text = run("bound", 4, 9, "--beta", 0.1, "--method", "two-sided").stdout
    assert "confidence 90%, the risk is at least 8.73% and at most 84.1%" in text
    assert "no atoms" in text


@pytest.mark.parametrize("command", ["bound 1 10", "plan --risk 0.1 --k 1"])
def test_a_confidence_typed_as_beta_is_pointed_out(command):
    assert "use --beta 0.05" in run(*command.split(), "--beta", 0.95).stderr


@pytest.mark.parametrize(
    ("options", "key", "answer"),
    [
        ("--risk 0.05 --k 10", "n", 490),
        (
            "--risk 0.05 --k 10 --expected-k 10",
            "n",
            bounds.sample_size(10, 0.05, 0.01, expected_k=10),
        ),
        ("--risk 0.05 --n 490", "k", 10),
        ("--risk 0.9995 --k 9 --n 10", "beta", pytest.approx(0.05)),
        ("--risk 0.01 --k 9 --n 10", "beta", 1),
        ("--risk 0.05 --errors 0 --beta 0.05", "n", 59),
        ("--risk 0.1 --dimension 10 --beta 1e-5", "n", 285),
        ("--class-size 1 --epsilon 1 --n 10", "excess_risk", {"count": 0, "risk": 0}),
        ("--class-size 9 --epsilon 1e-320 --n 10", "excess_risk", {"count": 1, "risk": 1}),
    ],
)
def test_plan_answers_the_question_that_its_options_ask(options, key, answer):
    assert run_json("plan", *options.split())[key] == answer
    assert run("plan", *options.split()).exit_code == 0


@pytest.mark.parametrize("adjacency", ["add-remove", "replace-one"])
def test_plan_sizes_a_private_selection(adjacency):
    options = ["--class-size", 1000, "--epsilon", 0.5, "--adjacency", adjacency]
    found = run_json("plan", *options, "--excess", 0.05)
    assert found["sufficient_size"] == private.sufficient_size(1000, 0.05, 0.5, 0.01)
    for weights, n in found["least_size"].items():
        assert n == private.least_size(1000, 0.05, 0.5, 0.01, weights, adjacency=adjacency)
        assert 0.0499 < run_json("plan", *options, "--n", n)["excess_risk"][weights] <= 0.05


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("bound 11 10", "k must be at most n = 10; got 11"),
        ("bound -1 10", "whole number from 0; got -1"),
        ("bound 1.5 10", "whole number from 0; got 1.5"),
        ("bound 1 1e13", "n must be"),
        ("bound 1 10 --beta nan", "strictly between 0 and 1"),
        ("bound 1", "Give K and N"),
        ("bound 1 10 --k 2", "Give K and N"),
        ("bound 1 10 --discarded 2", "--discarded needs --method a-priori"),
        ("bound 1 10 --method holdout --expected-k 2", "--expected-k needs --method compression"),
        ("plan", "Give --risk"),
        ("plan --risk 0.1 --k 1 --n 100 --beta 0.01", "without --beta"),
        ("plan --risk 0.1 --k 1 --errors 1", "Give --risk with one of"),
        ("plan --risk 5 --k 1", "risk must be"),
        ("plan --risk 0.05 --n 10", "even k = 0 needs n = 126"),
        ("plan --class-size 10 --epsilon 0 --n 10", "epsilon must be"),
    ],
)
def test_bad_input_exits_2_with_the_cause(command, message):
    result = run(*command.split(), "--json")
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr
