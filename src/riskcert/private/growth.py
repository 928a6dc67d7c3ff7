"""A private fit of a rule: one selection, or a model that is grown from many."""

from fractions import Fraction

import numpy as np

from riskcert.bounds import check_count
from riskcert.errors import InputError, bad_argument
from riskcert.private.bayes import naive_bayes
from riskcert.private.blends import Blends
from riskcert.private.catalogue import SINGLE, checked_bins, family_for
from riskcert.private.choice import Chosen, Fit, Settings
from riskcert.private.domain import Domain
from riskcert.private.greedy import grow
from riskcert.private.inputs import Inputs
from riskcert.private.plan import DEEP_TREE, GROWN, SUM, Plan, deepest, plan_for
from riskcert.private.rules import Rule

RULES = ("auto", *GROWN, *SINGLE)

_COUNT_SHARE = Fraction(1, 50)
# With more columns than this, ranges are cut coarser, which leaves room for a deeper tree.
_WIDE = 200


def fit_rule(
    domain: Domain,
    inputs: Inputs,
    settings: Settings,
    rules: str,
    bins: int | None,
    depth: int | None,
) -> Chosen[Rule]:
    """Choose a rule. Whatever can be refused is refused before the ledger is charged."""
    if rules not in RULES:
        raise bad_argument("rules", f"one of {', '.join(RULES)}", rules)
    binned = domain.binned(checked_bins(bins) or (32 if len(domain.columns) <= _WIDE else 8))
    _check_model(binned, rules, depth)
    if rules in SINGLE:
        return Fit(domain.loss, inputs, settings).select(family_for(domain, rules, bins))
    # The default's fall-back is settled here: after the charge it is too late to refuse.
    family = None if rules in GROWN else family_for(domain, "single", bins)
    fit = Fit(domain.loss, inputs, settings)
    if settings.min_size is None:
        fit.charge("a rule, sized by a noisy count")
        count = np.array(fit.split.choosing(len(inputs.samples)))
        rows = float(fit.budget.noisy(count, _COUNT_SHARE, "count")[0])
    else:
        rows = settings.min_size * (1 - settings.holdout)
    plan = plan_for(binned, rules, depth, rows, fit.budget.rate)
    if plan is not None:
        fit.charge(f"a choice among {plan.words}")
        return _grown(fit, binned, plan)
    assert family is not None
    return fit.select(family)


def _grown(fit: Fit, domain: Domain, plan: Plan) -> Chosen[Rule]:
    passes, budget, left = fit.passes.binned(domain), fit.budget, fit.budget.left
    trees, bayes = [], None
    if plan.tree_share:
        trees = grow(passes, domain, budget, left * plan.tree_share, plan.depth, plan.strength)
    if plan.bayes_share:
        bayes = naive_bayes(passes, domain, budget, left * plan.bayes_share, plan.bins)
    blends = Blends(domain, trees if plan.model == SUM else trees[:1], bayes)
    return fit.finish(blends, passes, plan.words, None)


def _check_model(domain: Domain, rules: str, depth: int | None) -> None:
    if domain.loss.tolerance is not None and rules in GROWN and rules != DEEP_TREE:
        raise InputError(f"rules={rules!r} predicts labels. For a number, use {DEEP_TREE!r}.")
    if depth is None:
        return
    if rules not in (DEEP_TREE, SUM):
        raise InputError(f"depth needs rules={DEEP_TREE!r} or {SUM!r}.")
    if check_count("depth", depth, 1) > (most := deepest(domain)):
        raise bad_argument("depth", f"at most {most} with these columns, bins and classes", depth)
