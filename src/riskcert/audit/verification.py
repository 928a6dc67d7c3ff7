"""Checking a certificate: its arithmetic always, and its whole run where the data is at hand."""

import os
from collections.abc import Callable, Mapping
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

from numpy.typing import ArrayLike

from riskcert import formats
from riskcert.audit.differences import differences
from riskcert.audit.evidence import find_misstatements, find_uncounted_failures, is_rebuilt
from riskcert.audit.findings import Verification, quote
from riskcert.audit.replay import (
    Replay,
    open_data,
    replay_procedure,
    replay_recipe,
    replay_region,
)
from riskcert.audit.saved import Beside, Maker, check_beside, open_beside
from riskcert.certificate import Certificate, PrivateCertificate, read_certificate
from riskcert.certificate.base import Record
from riskcert.certificate.recipe import AnyCertificate, recorded_recipe
from riskcert.certificate.wording import INDEPENDENCE
from riskcert.errors import (
    InputError,
    Option,
    RiskcertError,
    SolverError,
    UnsoundError,
    bad_argument,
)
from riskcert.formats.files import PathLike
from riskcert.samples import as_samples
from riskcert.tables import Table
from riskcert.workflows.recipes.base import Recount
from riskcert.workflows.recipes.region import region_recount
from riskcert.workflows.registry import read_recipe

# These fields claim nothing, so a replay may fill them otherwise.
_REMARKS = ("notes", "settings", "details")
# Another release may word these otherwise, and then their ids stand for them.
_WORDS = ("event", "assumptions", "method", "release")

_ASSUMPTIONS = "The assumptions, such as independent samples: no data can prove them."
_ONE_RUN = "That this run was not picked as the best of several on the same data."
_NO_DATA = "That the evidence and the wording came from a real run: that takes the data."
_NO_PROCEDURE = (
    "The support and the violations: the certificate was made in Python, so a replay takes the "
    "same procedure, as in rc.audit.verify(certificate, data, procedure=...)."
)
_SECRET = "The bound on the error rate and the choice itself: they came from secret noise."


def verify(
    certificate: Record | PathLike,
    data: Any = None,
    *,
    procedure: Any = None,
    groups: ArrayLike | str | None = None,
    reading: Mapping[str, Any] | None = None,
) -> Verification:
    """Recompute a certificate's bound and, given its data, replay its run.

    No code is ever taken from a certificate. A mismatch is reported, not raised.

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
    recipe, found = recorded_recipe(record), Verification(record)
    data = open_data(record, data, reading)
    if data is None and procedure is not None:
        raise InputError("A procedure can be replayed only on the data. Give that too.")
    if recipe is not None and (procedure is not None or groups is not None):
        raise InputError("This certificate records its own recipe. Give no procedure or group.")
    faults = _check_arithmetic(record) + _check_assumptions(record)
    if not found.add_check(faults, _describe_arithmetic(record)):
        return found
    beside = open_beside(record, folder, _other_maker(record))
    if data is None or isinstance(record, PrivateCertificate):
        found.unchecked.append(_SECRET if record.kind == "private" else _NO_DATA)
        check_beside(found, beside, data)
    else:
        _check_run(found, record, beside, data, procedure, groups)
    if beside.damage:
        found.mismatches.append(beside.damage)
    if beside.excuse:
        found.unchecked.append(beside.excuse)
    found.unchecked += [_ASSUMPTIONS, _ONE_RUN]
    return found


def open_certificate(certificate: Record | PathLike) -> tuple[AnyCertificate, Path | None]:
    """Return the certificate as it stands, and the folder that it lies in, if any."""
    if isinstance(certificate, AnyCertificate):
        return certificate, None
    if not isinstance(certificate, str | os.PathLike):
        raise bad_argument("certificate", "a certificate, or the path of one", certificate)
    path = Path(certificate)
    path = path / formats.CERTIFICATE.file if path.is_dir() else path
    return read_certificate(path), path.parent


def _check_arithmetic(record: Record) -> list[str]:
    try:
        return [clause[0].upper() + clause[1:] for clause in record.mismatches()]
    except InputError as error:
        return [f"Its evidence is impossible: {quote(error)}"]


def _check_assumptions(record: AnyCertificate) -> list[str]:
    if isinstance(record, PrivateCertificate):
        return []
    stated = len(record.assumption_ids) == len(record.assumptions)
    if record.release == formats.RELEASE:
        stated &= INDEPENDENCE.filled(unit=record.unit) in record.assumptions
    if stated and INDEPENDENCE.id in record.assumption_ids:
        return []
    return [f"It does not say all that it assumes, such as independent {record.unit}s."]


def _describe_arithmetic(record: AnyCertificate) -> str:
    if isinstance(record, PrivateCertificate):
        return "Its settings are valid, and give the excess risk that it states, if any."
    return (
        f"The bound follows from n = {record.n:,}, k = {record.k:,} and beta = {record.beta:g}, "
        f"by the theorem {record.theorem!r}."
    )


def _check_run(
    found: Verification, record: Certificate, beside: Beside, data: Any, procedure: Any, groups: Any
) -> None:
    """Replay the run. If other software made it and this differs, check its evidence instead."""
    recipe, other_maker = recorded_recipe(record), _other_maker(record)
    trial = Verification(record, [*found.checked]) if other_maker else found
    if recipe is not None:
        _check_recipe(trial, record, recipe, data)
    else:
        data, groups = _as_given(record, data, groups)
        _check_python_run(trial, record, data, procedure, groups)
    check_beside(trial, beside, data)
    if trial is found or trial.ok:
        vars(found).update(vars(trial))
        return
    # The evidence is checked against the fingerprint as the other release made it.
    how = "" if trial.is_other_data else f" {trial.mismatches[0]}"
    found.unchecked.append(f"A replay: {other_maker} made it, and this one runs otherwise.{how}")
    if recipe is None and record.kind != "region":
        _check_python_run(found, record, data, None, groups)
        return
    try:
        if recipe is None:
            recount_of = partial(region_recount, as_samples(data, groups=groups), beside.saved)
        else:
            recount_of = partial(read_recipe(recipe).recount, data, beside.saved)
        beta = record.beta if recipe is None else recipe["beta"]
        _check_evidence(found, record, recount_of, beta, beside)
    except RiskcertError as error:
        found.mismatches.append(f"Its evidence cannot be found in this data: {quote(error)}")


def _other_maker(record: AnyCertificate) -> Maker | None:
    """Return the software that made the certificate, unless it is what runs here."""
    if isinstance(record, PrivateCertificate):
        return None
    library = (recorded_recipe(record) or {}).get("scikit_learn")
    if library and library != version("scikit-learn"):
        return Maker("scikit-learn", library)
    if record.release != formats.RELEASE:
        return Maker("riskcert", record.release)
    return None


def _check_evidence(
    found: Verification,
    record: Certificate,
    recount_of: Callable[[Certificate], Recount],
    beta: float,
    beside: Beside,
) -> None:
    """Check the recorded counts and support against the data and the saved result."""
    samples = (recount := recount_of(record)).samples
    given = f"{samples.total:,} {samples.unit}s"
    if not _check_fingerprint(found, record, samples.fingerprint, given):
        return
    faults = find_misstatements(record, recount, beta)
    found.add_check(faults, "Its event, method and n fit the recorded run.")
    if beside.saved is None:
        found.unchecked.append("The support: that takes the saved result, beside the certificate.")
        return
    if record.loss_range is not None:
        found.unchecked.append("The recorded losses: they take a replay.")
        return
    faults = find_uncounted_failures(record, recount)
    if record.kind == "learner":
        for part in record.parts:
            faults += find_uncounted_failures(part, recount_of(part))
    found.add_check(
        faults, f"{beside.name} fails on no counted {samples.unit} outside the support."
    )
    if (rebuilt := is_rebuilt(record, recount)) is not None:
        faults = [] if rebuilt else [f"The support alone does not give {beside.name}"]
        found.add_check(faults, f"The support alone gives {beside.name} again.")


def _check_recipe(
    found: Verification, record: Certificate, recipe: dict[str, Any], table: object
) -> None:
    if not isinstance(table, Table):
        raise bad_argument("data", "a table's path, for a certificate from a command", table)
    try:
        replay = replay_recipe(recipe, table)
    except RiskcertError as error:
        found.mismatches.append(f"The recorded run fails on this table: {quote(error)}")
        return
    given = f"{len(table):,} rows" + (f", read with {table.options}," if table.options else "")
    if _check_fingerprint(found, record, replay.certificate.fingerprint, given):
        _check_replay(found, replay)


def _as_given(record: Certificate, data: Any, groups: Any) -> tuple[Any, Any]:
    """Return the samples and the group labels that a run in Python would have been given."""
    if record.unit == "group" and groups is None:
        raise InputError("This certificate counts groups. Give them too, as ", Option("groups"))
    if not isinstance(data, Table):
        return data, groups
    if isinstance(groups, str):
        return data.drop([groups]).frame, data.labels(groups)
    return data.frame, groups


def _check_python_run(
    found: Verification, record: Certificate, data: Any, procedure: Any, groups: Any
) -> None:
    samples = as_samples(data, groups=groups)
    # Without a fingerprint, only a replay can tie a certificate to its data.
    if record.fingerprint is not None or procedure is None:
        given = f"{len(samples):,} {samples.unit}s"
        if not _check_fingerprint(found, record, samples.fingerprint, given):
            return
    if procedure is None and record.kind != "region":
        if max(claim.n for claim in (record, *record.parts)) > len(samples):
            found.mismatches.append(f"It counts more {samples.unit}s than the data holds.")
        found.unchecked.append(_NO_PROCEDURE)
        return
    try:
        if procedure is None:
            replay = replay_region(record, data, groups)
        else:
            replay = replay_procedure(procedure, data, groups)
    except (UnsoundError, SolverError) as error:
        found.mismatches.append(f"The run is refused on this data: {quote(error)}")
    else:
        _check_replay(found, replay)


def _check_fingerprint(
    found: Verification, record: Certificate, fingerprint: str | None, given: str
) -> bool:
    """Return whether the data, which ``given`` describes, has the recorded fingerprint."""
    found.is_other_data = fingerprint != record.fingerprint
    fault = (
        f"The {given} have the fingerprint {fingerprint!r}, not {record.fingerprint!r}: a value, "
        "the order of the rows or the choice of columns differs."
    )
    passed = f"The {given} have the recorded fingerprint, in the columns that the run uses."
    return found.add_check([fault] if found.is_other_data else [], passed)


def _check_replay(found: Verification, replay: Replay) -> None:
    stated, replayed = found.certificate.to_dict(), replay.certificate.to_dict()
    remarks = _REMARKS if stated["release"] == replayed["release"] else (*_REMARKS, *_WORDS)
    claimed, earned = _without(stated, remarks), _without(replayed, remarks)
    clauses = [each for name in claimed for each in differences(claimed[name], earned[name], name)]
    rows = "failures" if replay.certificate.counts_failures else "support, violations"
    found.replay = replay
    if found.add_check(clauses, f"A replay gives the same event, assumptions, {rows} and bound."):
        for name in (name for name in remarks if name != "release"):
            if other := differences(stated[name], replayed[name], name):
                why = "which are no part of the claim" if name in _REMARKS else "as worded then"
                found.unchecked.append(f"Its {name}, {why}: {other[0]}.")


def _without(certificate: dict[str, Any], names: tuple[str, ...]) -> dict[str, Any]:
    """Return a certificate's JSON, and that of its parts, without these entries."""
    kept = {name: value for name, value in certificate.items() if name not in names}
    return {**kept, "parts": [_without(part, names) for part in certificate["parts"]]}
