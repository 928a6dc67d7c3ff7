"""Checking a certificate: its arithmetic always, and its whole run where the data is at hand."""

import math
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

from numpy.typing import ArrayLike

from riskcert import formats
from riskcert.audit.differences import claim_differences, differences
from riskcert.audit.evidence import check_evidence
from riskcert.audit.findings import Verification, quote
from riskcert.audit.replay import (
    Replay,
    open_data,
    predict_alike,
    replay_procedure,
    replay_recipe,
    replay_region,
)
from riskcert.audit.saved import Beside, Maker, check_beside, open_beside
from riskcert.certificate import Certificate, PrivateCertificate
from riskcert.certificate.base import Record
from riskcert.certificate.loading import SavedRecord, read_record
from riskcert.certificate.mean_risk import MeanRiskCertificate
from riskcert.certificate.recipe import AnyCertificate, recorded_recipe
from riskcert.certificate.tracking import TrackingCertificate
from riskcert.certificate.wording import INDEPENDENCE
from riskcert.errors import (
    InputError,
    Option,
    RiskcertError,
    SamplingQuestion,
    SolverError,
    TargetError,
    UnsoundError,
    bad_argument,
    in_words,
)
from riskcert.formats.files import PathLike
from riskcert.learn.event_table import OUTSIDE
from riskcert.samples import as_samples
from riskcert.tables import Table
from riskcert.workflows.recipes.region import region_recount
from riskcert.workflows.recount import Recount
from riskcert.workflows.registry import RecipeError, read_recipe
from riskcert.workflows.saved import Saved, SavedModel

# These fields claim nothing, so a replay may fill them otherwise.
_REMARKS = ("notes", "settings", "details")
# A release that made a certificate cannot refuse the same run on the same data.
_REFUSALS = (RecipeError, SamplingQuestion, TargetError, UnsoundError)
# A design's default tolerance follows its solver's own error, which two processors make alike only
# to this share.
_SOLVER_ERRORS_WITHIN = 0.3

_ASSUMPTIONS = "The assumptions, such as independent samples: no data can prove them."
_ONE_RUN = "That this run was not picked as the best of several on the same data."
_NO_DATA = "That the evidence and the wording came from a real run: that takes the data."
_NO_PROCEDURE = (
    "A replay: the certificate was made in Python, so that takes the same procedure, as in "
    "rc.audit.verify(certificate, data, procedure=...)."
)
_NO_STEPS = "A replay: the certificate of a closed loop keeps no step's scenarios."
_OTHER_PROCESSOR = "it differs only where another processor's rounding can decide"
_SECRET = "The bound on the error rate and the choice itself: they came from secret noise."


@dataclass(frozen=True)
class _Run:
    """The ways to check a run on its data.

    Attributes:
        data: The table, or the samples as Python gave them.
        given: That data in words.
        beta: What the run asked for.
        replay: Runs it again, if that can be tried.
        recount: Gives the evidence for a claim about a saved result, if the run's kind is known.
        failures: The errors by which a replay fails. Any other is the checker's own bad input.
    """

    data: Any
    given: str
    beta: float
    replay: Callable[[], Replay] | None
    recount: Callable[[Saved | None, Certificate], Recount] | None
    failures: tuple[type[RiskcertError], ...]


def verify(
    certificate: Record | PathLike,
    data: Any = None,
    *,
    procedure: Any = None,
    groups: ArrayLike | str | None = None,
    reading: Mapping[str, Any] | None = None,
) -> Verification:
    """Recompute a certificate's bound and, given its data, replay its run.

    No code is ever taken from a certificate. A mismatch is reported, not raised. With data, the
    result is true only if a replay gives the same claim.

    Args:
        certificate: A certificate, its file, or the folder that a command wrote. A region, model
            or design that lies beside the file is compared with the replay.
        data: A table's path or a `Table`. For a certificate made in Python, also the samples as
            they were given then: ``(X, y)`` for an estimator.
        procedure: What made a certificate in Python: an estimator, of which a copy is fitted, or a
            function from ``data`` to a certificate or a result. A region needs none.
        groups: For a certificate made in Python, its group labels, or their column in the table.
        reading: Options of `read_table` that replace the recorded ones, for a table that was saved
            in another way.
    """
    record, folder = open_certificate(certificate)
    data = open_data(record, data, reading)
    if data is None and procedure is not None:
        raise InputError("A procedure can be replayed only on the data. Give that too.")
    if recorded_recipe(record) is not None and (procedure is not None or groups is not None):
        raise InputError("This certificate records its own recipe. Give no procedure or group.")
    found = Verification(record, has_data=data is not None)
    faults = _check_arithmetic(record) + _check_assumptions(record)
    if not found.add_check(faults, _describe_arithmetic(record)):
        return found
    if data is None:
        found.unchecked.append(_SECRET if isinstance(record, PrivateCertificate) else _NO_DATA)
    if isinstance(record, MeanRiskCertificate):
        found.unchecked += [_NO_STEPS, _ASSUMPTIONS]
        return found
    if isinstance(record, TrackingCertificate):
        if data is not None:
            from riskcert.audit.tracking import check_tracking

            check_tracking(found, record, folder, data, procedure)
        return found
    beside = open_beside(record, folder, _find_other_maker(record))
    if data is None or isinstance(record, PrivateCertificate):
        check_beside(found, beside, None, data)
    elif (recipe := recorded_recipe(record)) is not None:
        _check_run(found, record, beside, _plan_command(record, recipe, data))
    elif run := _plan_python(found, record, beside.saved, data, procedure, groups):
        _check_run(found, record, beside, run)
    if beside.damage:
        found.mismatches.append(beside.damage)
    if beside.excuse:
        found.unchecked.append(beside.excuse)
    found.unchecked += [_ASSUMPTIONS, _ONE_RUN]
    return found


def open_certificate(certificate: Record | PathLike) -> tuple[SavedRecord, Path | None]:
    """Return the certificate as it stands, and the folder that it lies in, if any."""
    if isinstance(certificate, SavedRecord):
        return certificate, None
    if not isinstance(certificate, str | os.PathLike):
        raise bad_argument("certificate", "a certificate, or the path of one", certificate)
    path = Path(certificate)
    path = path / formats.CERTIFICATE.file if path.is_dir() else path
    return read_record(path), path.parent


def _check_arithmetic(record: Record) -> list[str]:
    try:
        return [clause[0].upper() + clause[1:] for clause in record.mismatches()]
    except InputError as error:
        return [f"Its evidence is impossible: {quote(error)}"]


def _check_assumptions(record: SavedRecord) -> list[str]:
    if not isinstance(record, Certificate):
        return []
    stated = len(record.assumption_ids) == len(record.assumptions)
    if record.release == formats.RELEASE:
        stated &= INDEPENDENCE.filled(unit=record.unit) in record.assumptions
    if stated and INDEPENDENCE.id in record.assumption_ids:
        return []
    return [f"It does not say all that it assumes, such as independent {record.unit}s."]


def _describe_arithmetic(record: SavedRecord) -> str:
    if isinstance(record, PrivateCertificate):
        return "Its settings are valid, and give the excess risk that it states, if any."
    if isinstance(record, TrackingCertificate):
        return "Its counts fit one another, and its failures are within what it allows."
    if isinstance(record, MeanRiskCertificate):
        return "Each mean risk follows from its rank among its scenarios."
    if record.theorem == "union":
        return (
            f"Each bound follows from its counts, and together they spend beta = {record.beta:g}."
        )
    return (
        f"The bound follows from n = {record.n:,}, k = {record.k:,} and beta = {record.beta:g}, "
        f"by the theorem {record.theorem!r}."
    )


def _find_other_maker(record: AnyCertificate) -> Maker | None:
    """Return the software that the certificate says made it, unless it is what runs here."""
    if isinstance(record, PrivateCertificate):
        return None
    library = (recorded_recipe(record) or {}).get("scikit_learn")
    if library and library != version("scikit-learn"):
        return Maker("scikit-learn", library)
    if record.release != formats.RELEASE:
        return Maker("riskcert", record.release)
    return None


def _plan_command(record: Certificate, recipe: dict[str, Any], table: object) -> _Run:
    if not isinstance(table, Table):
        raise bad_argument("data", "a table's path, for a certificate from a command", table)
    reading = " and ".join(in_words(Option(*each)) for each in table.options.items())
    return _Run(
        table,
        f"{len(table):,} rows" + (f", read with {reading}," if reading else ""),
        recipe.get("beta") or record.beta,
        lambda: replay_recipe(recipe, table),
        lambda saved, claim: read_recipe(recipe).recount(table, saved, claim),
        failures=(RiskcertError,),
    )


def _plan_python(
    found: Verification,
    record: Certificate,
    saved: Saved | None,
    data: Any,
    procedure: Any,
    groups: Any,
) -> _Run | None:
    """Return the ways to check a run in Python, or None if this is not its data."""
    if record.unit == "group" and groups is None:
        raise InputError("This certificate counts groups. Give them too, as ", Option("groups"))
    if isinstance(data, Table) and isinstance(groups, str):
        data, groups = data.drop([groups]), data.labels(groups)
    recount: Callable[[Saved | None, Certificate], Recount] | None = None
    rows: Any
    if isinstance(saved, SavedModel):
        from riskcert.audit.python_models import as_fitted, read_labelled, recount_saved_model

        if isinstance(data, Table):
            data = read_labelled(saved.result, data, groups, record.fingerprint)
        rows = as_fitted(saved.result, data)
        recount = partial(recount_saved_model, record, rows, groups)
    else:
        rows = data = data.frame if isinstance(data, Table) else data
    samples = as_samples(rows, groups=groups, per="group" if groups is None else record.per)
    given = f"{len(samples):,} {samples.unit}s"
    # Without a fingerprint, only a replay can tie a certificate to its data.
    is_tied = record.fingerprint is not None or procedure is None
    if is_tied and samples.fingerprint != record.fingerprint:
        found.add_fingerprint(samples.fingerprint, given)
        return None
    if max(claim.n for claim in (record, *record.parts)) > len(samples) and is_tied:
        found.mismatches.append(f"It counts more {samples.unit}s than the data holds.")
        return None
    row_count = len(samples) if groups is None else len(groups)
    if max(record.support, default=-1) >= row_count and is_tied:
        found.mismatches.append("It lists rows that the data does not hold.")
        return None
    replay = None
    if record.kind == "region":
        replay = partial(replay_region, record, data, groups)
        shape, risk, seed = (record.settings.get(name) for name in ("shape", "risk", "seed"))
        recount = partial(
            region_recount, samples, shape=shape, risk=risk, seed=seed, expected_k=record.expected_k
        )
    if procedure is not None:
        replay = partial(replay_procedure, procedure, data, groups, saved)
    elif replay is None and recount is None:
        found.add_fingerprint(samples.fingerprint, given)
    return _Run(data, given, record.beta, replay, recount, (SolverError, *_REFUSALS))


def _check_run(found: Verification, record: Certificate, beside: Beside, run: _Run) -> None:
    """Confirm the claim by a replay. Failing that, look for what contradicts it.

    The file says which software made it. That can turn a mismatch into "not confirmed", and can
    never confirm anything.
    """
    maker, replay = _find_other_maker(record), None
    if run.replay is None:
        found.unchecked.append(_NO_PROCEDURE)
    else:
        try:
            replay = run.replay()
        except run.failures as error:
            failure = f"The recorded run fails: {quote(error)}"
            if maker is None and isinstance(error, _REFUSALS):
                found.mismatches.append(failure)
                return
            found.unchecked.append(f"A replay. {failure}")
            if isinstance(error, RecipeError):
                return
    if replay is not None:
        compared = _compare(record, replay, beside, run)
        is_close = bool(compared.mismatches) and _is_close(record, replay, beside, run)
        if not compared.mismatches or (maker is None and not is_close):
            found.add_all(compared)
            if not (found.mismatches or beside.damage or beside.is_unreadable):
                found.replay = replay
            return
        how = "" if compared.is_other_data else f" {compared.mismatches[0]}"
        why = f"{maker} made it, and this one runs otherwise" if maker else _OTHER_PROCESSOR
        found.unchecked.append(f"A replay: {why}.{how}")
    _recount(found, record, beside, run, replay)


def _compare(record: Certificate, replay: Replay, beside: Beside, run: _Run) -> Verification:
    """Return how the certificate and its saved result compare with those of the ``replay``."""
    found, again = Verification(record), replay.certificate
    assert isinstance(again, Certificate)
    if not found.add_fingerprint(again.fingerprint, run.given):
        return found
    stated, replayed = record.to_dict(), again.to_dict()
    rows = "failures" if again.counts_failures else "support, violations"
    passed = f"A replay gives the same event, assumptions, {rows} and bound."
    if found.add_check(claim_differences(stated, replayed, _REMARKS), passed):
        for name in _REMARKS:
            if other := differences(stated[name], replayed[name], name):
                found.unchecked.append(f"Its {name}, which are no part of the claim: {other[0]}.")
    check_beside(found, beside, replay, run.data)
    return found


def _is_close(record: Certificate, replay: Replay, beside: Beside, run: _Run) -> bool:
    """Return whether the replay differs only in what rounding is known to change."""
    again, saved = replay.certificate, beside.saved
    assert isinstance(again, Certificate)
    if record.kind == "scenario" and record.tolerance and again.tolerance:
        if math.isclose(record.tolerance, again.tolerance, rel_tol=_SOLVER_ERRORS_WITHIN):
            record = replace(record, tolerance=again.tolerance)
    elif record.event_id == OUTSIDE.id and predict_alike(saved, replay.saved, run.data):
        # Widths come from trees on the residuals, and a last digit decides between tied splits.
        beside = Beside()
    else:
        return False
    return not _compare(record, replay, beside, run).mismatches


def _recount(
    found: Verification, record: Certificate, beside: Beside, run: _Run, replay: Replay | None
) -> None:
    """Check all that the data and the saved result can show without a replay that matches."""
    if run.recount is None:
        return
    saved, name, again = beside.saved, beside.name or "the result", None
    if replay is not None and isinstance(replay.certificate, Certificate):
        again = replay.certificate
    try:
        if saved is None and replay is not None and run.recount(None, record).is_given:
            saved, name = replay.saved, "The given column"
        check_evidence(found, record, partial(run.recount, saved), run.beta, again, name)
    except RiskcertError as error:
        found.mismatches.append(f"Its evidence cannot be found in this data: {quote(error)}")
