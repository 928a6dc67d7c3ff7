"""Checking the recorded evidence itself, where no replay confirms it.

A recount can refute a certificate, and never confirm one. It cannot show that a model never saw
the counted rows.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from riskcert import bounds
from riskcert.audit.differences import ROUNDING, differences
from riskcert.audit.events import misstates_event
from riskcert.audit.findings import Verification
from riskcert.certificate import Certificate
from riskcert.certificate.record import SHARE_THEOREMS
from riskcert.compression.shares import RowsOf
from riskcert.errors import RiskcertError
from riskcert.samples.batches import Indices
from riskcert.samples.numbered import Pool, Samples
from riskcert.workflows.recount import Recount, narrow_to_picks

# The names of a claim's fields, and what is amiss with them.
Faults = dict[tuple[str, ...], str]


def check_evidence(
    found: Verification,
    record: Certificate,
    recount_of: Callable[[Certificate], Recount],
    beta: float,
    replayed: Certificate | None,
    result: str,
) -> None:
    """Check each claim's counts against the data, the recipe and the saved ``result``.

    Args:
        found: Takes the findings.
        record: The certificate, with its parts.
        recount_of: Gives the evidence for one of its claims.
        beta: That of the recorded run.
        replayed: What this release certifies on the same data, if it can.
        result: What to call the region, model or design.
    """
    claims = [record, *record.parts]
    recounts = [_narrow(recount_of(claim), claim) for claim in claims]
    first, unit = recounts[0], recounts[0].samples.unit
    if not found.add_fingerprint(first.samples.fingerprint, f"{first.samples.total:,} {unit}s"):
        return
    todays = [] if replayed is None else [replayed, *replayed.parts]
    faults = [
        fault
        for claim, recount in zip(claims, recounts, strict=True)
        for names, fault in _find_misstatements(claim, recount, beta).items()
        # What this release's own run states is possible, whatever the recount expects.
        if not any(_agree_on(names, claim, today) for today in todays)
    ]
    if record.sum_spent_beta() > beta / first.alternatives * (1 + ROUNDING):
        faults.append(f"It does not share beta among the run's {first.alternatives} alternatives")
    passed = "Its events, theorems, n and shares of beta fit the recorded run."
    found.add_check(list(dict.fromkeys(faults)), passed)

    if record.theorem == "betting" and first.is_given and replayed is not None:
        faults = differences(list(record.losses), list(replayed.losses), "losses")
        found.add_check(faults, "Its losses are those of the table.")
    elif any(recount.score is None for recount in recounts):
        found.unchecked.append(
            "Its losses: they take a replay."
            if record.loss_range is not None
            else f"Its failures: {result} is not at hand, or its answers do not show them."
        )
    judged = [pair for pair in zip(claims, recounts, strict=True) if pair[1].score is not None]
    if judged:
        faults = [fault for pair in judged for fault in _find_uncounted_failures(*pair)]
        found.add_check(faults, f"{result} fails on no counted {unit} outside the support.")
    if (rebuilt := _is_rebuilt(record, first)) is not None:
        faults = [] if rebuilt else [f"The support alone does not give {result}"]
        found.add_check(faults, f"The support alone gives {result} again.")


def _narrow(recount: Recount, claim: Certificate) -> Recount:
    return replace(recount, samples=narrow_to_picks(recount.samples, claim, recount.seed))


def _agree_on(names: tuple[str, ...], claim: Certificate, today: Certificate) -> bool:
    is_same_claim = claim.event_id == today.event_id
    for scope in ("class", "subgroup", "constraint"):
        is_same_claim &= claim.settings.get(scope, ...) == today.settings.get(scope, ...)
    is_same = all(getattr(claim, name) == getattr(today, name) for name in names)
    return bool(names) and is_same_claim and is_same


def _find_misstatements(claim: Certificate, recount: Recount, beta: float) -> Faults:
    """Return how ``claim`` differs from any that its run, at ``beta``, could have made."""
    samples, unit = recount.samples, recount.samples.unit
    least_n = len(samples) if recount.least_n is None else recount.least_n
    counted = f"{least_n:,}" if least_n == len(samples) else f"{least_n:,} to {len(samples):,}"
    needed = max(recount.least_k, len(_find_support(claim, samples)))
    guesses = recount.guesses_k
    checks: dict[tuple[str, ...], tuple[bool, str]] = {
        ("kind",): (claim.kind not in recount.kinds, "Its method is not one that the run uses"),
        ("event", "tolerance"): (
            misstates_event(claim),
            "Its event is not the one that its evidence is about",
        ),
        ("beta",): (claim.beta != beta, "Its beta is not that of the recorded run"),
        ("unit", "per"): (claim.case != samples.case, "Its run is about another kind of new case"),
        ("fingerprint",): (
            claim.fingerprint not in (None, samples.fingerprint),
            "A part is about other data",
        ),
        ("theorem",): (
            claim.theorem not in recount.theorems
            or (claim.counts_failures and recount.least_k > 0),
            f"The run cannot use the theorem {claim.theorem!r}",
        ),
        ("n",): (
            not least_n <= claim.n <= len(samples),
            f"It states n = {claim.n:,}, but the run counts {counted} {unit}s",
        ),
        ("k", "support"): (claim.k < needed, f"Its support needs more {unit}s than its k"),
        ("support",): (
            not np.isin(claim.support, RowsOf(samples).numbers).all(),
            "It lists rows that the run does not count",
        ),
        ("largest_k",): (
            claim.largest_k is not None and claim.largest_k < recount.least_largest_k,
            "Its largest k is less than the run can need",
        ),
        ("expected_k",): (
            guesses is not None and claim.expected_k not in guesses,
            "Its guess of k is not that of the recorded run",
        ),
        ("entries",): (
            claim.entries != recount.entries,
            "It is about another number of entries than the run has",
        ),
        ("tolerance",): (
            (claim.tolerance or 0) > recount.most_tolerance,
            "Its tolerance is wider than the run allows",
        ),
        ("budget", "target", "n", "shares"): (
            recount.target is not None and _undercuts_target(claim, recount.target),
            "Its budget or its target is not the one that the run asked for",
        ),
    }
    return {names: fault for names, (applies, fault) in checks.items() if applies}


def _undercuts_target(claim: Certificate, target: float) -> bool:
    """Return whether it claims less than ``target``, which was fixed before any row was seen."""
    if claim.target is not None:
        return claim.target < target * (1 - ROUNDING)
    if claim.budget is None or claim.budget >= claim.n:
        return False
    one_more = bounds.holdout(claim.budget + 1, claim.n, claim.beta / claim.shares)
    return bool(one_more < target * (1 - ROUNDING))


def _find_uncounted_failures(claim: Certificate, recount: Recount) -> list[str]:
    """Return a clause if the saved result fails on counted samples more than ``claim`` admits."""
    samples, rows = recount.samples, RowsOf(recount.samples)
    failed = ~(rows.scores(lambda score, batch: score(batch), recount.score) <= recount.rounding)
    omitted = len(np.setdiff1d(rows.samples_of_rows[failed], _find_support(claim, samples)))
    # Samples that the certificate does not count, such as a pilot, may fail freely.
    if (omitted := omitted - max(len(samples) - claim.n, 0)) > 0:
        unit = samples.unit
        return [f"The saved result fails on {omitted:,} counted {unit}s outside the support"]
    if claim.theorem in SHARE_THEOREMS and samples.have_shares and len(samples) == claim.n:
        is_short = rows.losses(failed) > np.array(claim.losses) + ROUNDING
        if count := int(is_short.sum()):
            return [f"In {count:,} groups, a larger share of the rows fails than it states"]
    return []


def _is_rebuilt(claim: Certificate, recount: Recount) -> bool | None:
    """Return whether the support alone gives the saved result, or None if we cannot tell."""
    if recount.rebuilds is None or len(support := _find_support(claim, recount.samples)) == 0:
        return None
    try:
        return recount.rebuilds(Pool(recount.samples, support))
    except RiskcertError:
        return None


def _find_support(claim: Certificate, samples: Samples) -> Indices:
    """Return the samples that hold the rows of the support."""
    ids = np.arange(samples.total)
    owners = np.repeat(ids, samples.sizes(ids))
    return np.unique(owners[np.isin(samples.rows(ids), claim.support)])
