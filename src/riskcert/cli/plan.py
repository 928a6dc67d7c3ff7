"""``riskcert plan``."""

import inspect
from typing import Any

import click
from click.core import ParameterSource

from riskcert import bounds
from riskcert.bounds import selection
from riskcert.certificate import confidence_text, risk_text
from riskcert.certificate.display import rounded
from riskcert.cli.options import COUNT, beta_option, json_option
from riskcert.cli.output import show

Reply = tuple[dict[str, Any], str]

_SELECTORS: dict[selection.Weights, str] = {"count": "count weights", "risk": "risk weights"}


@click.command("plan")
@click.option("--risk", type=float, help="The risk to reach, such as 0.05.")
@click.option("--k", type=COUNT, help="Size of the compression.")
@click.option("--n", type=COUNT, help="Number of samples.")
@beta_option
@click.option("--expected-k", type=COUNT, help="A guess of k that will weight the bound.")
@click.option("--errors", type=COUNT, help="Errors allowed on a hold-out set.")
@click.option("--dimension", type=COUNT, help="Variables of a convex program.")
@click.option("--discarded", type=COUNT, help="Scenarios that the program may discard.")
@click.option("--class-size", type=COUNT, help="Candidates of a private selection.")
@click.option("--epsilon", type=float, help="Privacy budget of the selection.")
@click.option("--excess", type=float, help="The excess risk to reach, over the best candidate.")
@click.option(
    "--adjacency",
    type=click.Choice(["add-remove", "replace-one"]),
    help="Which tables privacy must not tell apart.  [default: add-remove]",
)
@json_option
@click.pass_context
def command(context: click.Context, /, as_json: bool, **options: Any) -> None:
    """Find what a target risk needs. The options that you give choose the question.

    \b
        --risk --k                       the least n
        --risk --n                       the largest k
        --risk --k --n                   the least beta
        --risk --errors                  the least n for a hold-out
        --risk --dimension               the least a priori n for a convex program
        --class-size --epsilon --excess  the least n for a private selection
        --class-size --epsilon --n       the excess risk of a private selection

    Example:

    \b
        riskcert plan --risk 0.05 --k 10
    """
    given = {
        name for name in options if context.get_parameter_source(name) != ParameterSource.DEFAULT
    }
    for question in _QUESTIONS:
        takes = inspect.signature(question).parameters
        needs = {name for name, parameter in takes.items() if parameter.default is parameter.empty}
        if needs - {"beta"} <= given <= set(takes):
            arguments = {name: options[name] for name in needs | given}
            found, text = question(**arguments)
            show(as_json, dict(sorted(arguments.items())) | found, text)
            return
    raise click.UsageError(
        "Give --risk with one of --k, --n, --errors and --dimension; or --risk, --k and --n "
        "without --beta; or --class-size and --epsilon with --excess or --n."
    )


def _least_n(risk: float, k: int, beta: float, expected_k: int | None = None) -> Reply:
    n = bounds.sample_size(k, risk, beta, expected_k=expected_k)
    return {"n": n}, f"{_goal(risk, beta)} needs n = {n:,} samples, if k is at most {k:,}."


def _largest_k(risk: float, n: int, beta: float) -> Reply:
    k = bounds.largest_k(n, risk, beta)
    return {"k": k}, f"{_goal(risk, beta)} allows k up to {k:,}, on {n:,} samples."


def _least_beta(risk: float, k: int, n: int) -> Reply:
    beta = bounds.beta_for_risk(k, n, risk)
    claim = f"With k = {k:,} and n = {n:,}, a risk of at most {risk_text(risk)}"
    if beta == 1:
        return {"beta": beta}, f"{claim} holds at no confidence."
    shown = rounded(beta, 3)
    return {"beta": beta}, f"{claim} holds at beta = {shown:g}: confidence {confidence_text(beta)}."


def _holdout_n(risk: float, errors: int, beta: float) -> Reply:
    n = bounds.holdout_sample_size(errors, risk, beta)
    text = f"needs n = {n:,} held-out samples, if at most {errors:,} of them fail."
    return {"n": n}, f"{_goal(risk, beta)} {text}"


def _a_priori_n(risk: float, dimension: int, beta: float, discarded: int = 0) -> Reply:
    n = bounds.a_priori_sample_size(dimension, risk, beta, discarded=discarded)
    removed = f", {discarded:,} of them discarded" if discarded else ""
    text = f"needs n = {n:,} scenarios{removed}, for a convex program in {dimension:,} variables."
    return {"n": n}, f"{_goal(risk, beta)} {text}"


def _private_n(
    class_size: int,
    epsilon: float,
    excess: float,
    beta: float,
    adjacency: selection.Adjacency = "add-remove",
) -> Reply:
    goal = class_size, excess, epsilon, beta
    least = {w: selection.least_size(*goal, w, adjacency=adjacency) for w in _SELECTORS}
    sufficient = selection.sufficient_size(*goal)
    lines = [
        f"With confidence {confidence_text(beta)}, an excess risk of {risk_text(excess)} needs",
        *(f"  n = {least[weights]:,} rows with {name}" for weights, name in _SELECTORS.items()),
        f"The simpler sufficient size is {sufficient:,}.",
    ]
    return {"least_size": least, "sufficient_size": sufficient}, "\n".join(lines)


def _private_excess(
    class_size: int,
    epsilon: float,
    n: int,
    beta: float,
    adjacency: selection.Adjacency = "add-remove",
) -> Reply:
    setting = class_size, n, epsilon, beta
    excess = {
        w: min(selection.excess_risk(*setting, w, adjacency=adjacency), 1.0) for w in _SELECTORS
    }
    lines = [
        f"With confidence {confidence_text(beta)}, the excess risk on {n:,} rows is at most",
        *(f"  {risk_text(excess[w])} with {name}" for w, name in _SELECTORS.items()),
    ]
    return {"excess_risk": excess}, "\n".join(lines)


def _goal(risk: float, beta: float) -> str:
    return f"A risk of at most {risk_text(risk)} with confidence {confidence_text(beta)}"


_QUESTIONS: list[Any] = [
    _least_n,
    _largest_k,
    _least_beta,
    _holdout_n,
    _a_priori_n,
    _private_n,
    _private_excess,
]
