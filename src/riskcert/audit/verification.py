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
from riskcert.audit.evidence import is_rebuilt, misstated, uncounted_failures
from riskcert.audit.findings import Verification
from riskcert.audit.replay import (
    Replay,
    is_table,
    open_data,
    replay_procedure,
    replay_recipe,
    replay_region,
)
from riskcert.audit.saved import Beside, check_beside, open_beside
from riskcert.certificate import Certificate, read_certificate
from riskcert.certificate.base import Record
from riskcert.certificate.recipe import recorded_recipe
from riskcert.certificate.wording import INDEPENDENCE
from riskcert.errors import (
    InputError,
    RiskcertError,
    SolverError,
    UnsoundError,
    bad_argument,
)
from riskcert.formats.files import PathLike
from riskcert.samples import as_samples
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
_OTHER_DATA = "a value, the order of the rows or the choice of columns differs."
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
    if not found._record(_arithmetic(record) + _left_unsaid(record), _arithmetic_words(record)):
        return found
    saved = open_beside(record, folder, _other_maker(record, recipe))
    if data is None:
        found.unchecked.append(_SECRET if record.kind == "private" else _NO_DATA)
        check_beside(found, saved, data)
    else:
        _check_run(found, recipe, saved, data, procedure, groups)
    found.mismatches += [saved.damage] if saved.damage else []
    found.unchecked += [saved.excuse] if saved.excuse else []
    found.unchecked += [_ASSUMPTIONS, _ONE_RUN]
    return found


def open_certificate(certificate: Record | PathLike) -> tuple[Any, Path | None]:
    """Return the certificate as it stands, and the folder that it lies in, if any."""
    if isinstance(certificate, Record):
        return certificate, None
    if not isinstance(certificate, str | os.PathLike):
        raise bad_argument("certificate", "a certificate, or the path of one", certificate)
    path = Path(certificate)
    path = path / formats.CERTIFICATE.file if path.is_dir() else path
    return read_certificate(path), path.parent


def _arithmetic(record: Record) -> list[str]:
    try:
        return [clause[0].upper() + clause[1:] for clause in record.mismatches()]
    except InputError as error:
        return [f"Its evidence is impossible: {error}"]


def _left_unsaid(record: Any) -> list[str]:
    if record.kind == "private":
        return []
    stated = len(record.assumption_ids) == len(record.assumptions)
    if record.release == formats.RELEASE:
        stated &= INDEPENDENCE.filled(unit=record.unit) in record.assumptions
    if stated and INDEPENDENCE.id in record.assumption_ids:
        return []
    return [f"It does not say all that it assumes, such as independent {record.unit}s."]


def _arithmetic_words(record: Any) -> str:
    if record.kind == "private":
        return "Its settings are valid, and give the excess risk that it states, if any."
    return (
        f"The bound follows from n = {record.n:,}, k = {record.k:,} and beta = {record.beta:g}, "
        f"by the theorem {record.theorem!r}."
    )


def _check_run(
    found: Verification, recipe: Any, saved: Beside, data: Any, procedure: Any, groups: Any
) -> None:
    """Replay the run. If other software made it and this differs, check its evidence instead."""
    record, other_maker = found.certificate, _other_maker(found.certificate, recipe)
    trial = Verification(record, [*found.checked]) if other_maker else found
    if recipe is not None:
        _check_recipe(trial, recipe, data)
    else:
        data, groups = _as_given(record, data, groups)
        _check_python_run(trial, data, procedure, groups)
    check_beside(trial, saved, data)
    if trial is found or trial.ok:
        vars(found).update(vars(trial))
        return
    # The evidence is checked against the fingerprint as the other release made it.
    how = "" if trial.mismatches[0].endswith(_OTHER_DATA) else f" {trial.mismatches[0]}"
    found.unchecked.append(f"A replay: {other_maker} made it, and this one runs otherwise.{how}")
    if recipe is None and record.kind != "region":
        _check_python_run(found, data, None, groups)
        return
    try:
        if recipe is None:
            recount_of = partial(region_recount, as_samples(data, groups=groups), saved.result)
        else:
            recount_of = partial(read_recipe(recipe).recount, data, saved.result)
        _check_evidence(found, recount_of, record.beta if recipe is None else recipe["beta"], saved)
    except RiskcertError as error:
        found.mismatches.append(f"Its evidence cannot be found in this data: {error}")


def _other_maker(record: Any, recipe: Any) -> str | None:
    """Return the software that made the certificate, unless it is what runs here."""
    if record.kind == "private":
        return None
    library = (recipe or {}).get("scikit_learn")
    if library and library != version("scikit-learn"):
        return f"scikit-learn {library}"
    if record.release != formats.RELEASE:
        return f"riskcert {record.release}"
    return None


def _check_evidence(
    found: Verification, recount_of: Callable[[Certificate], Recount], beta: float, saved: Beside
) -> None:
    record = found.certificate
    samples = (recount := recount_of(record)).samples
    if not _check_fingerprint(found, samples.fingerprint, f"{samples.total:,} {samples.unit}s"):
        return
    found._record(misstated(record, recount, beta), "Its event, method and n fit the recorded run.")
    if saved.result is None:
        found.unchecked.append("The support: that takes the saved result, beside the certificate.")
        return
    if record.loss_range is not None:
        found.unchecked.append("The recorded losses: they take a replay.")
        return
    passed = f"{saved.name} fails on no counted {samples.unit} outside the support."
    claims = [(record, recount)]
    claims += [(part, recount_of(part)) for part in record.parts if record.kind == "learner"]
    found._record([clause for each in claims for clause in uncounted_failures(*each)], passed)
    if (rebuilt := is_rebuilt(record, recount)) is not None:
        clauses = [f"The support alone does not give {saved.name}"] * (not rebuilt)
        found._record(clauses, f"The support alone gives {saved.name} again.")


def _check_recipe(found: Verification, recipe: dict[str, Any], table: Any) -> None:
    if not is_table(table):
        raise bad_argument("data", "a table's path, for a certificate from a command", table)
    try:
        replay = replay_recipe(recipe, table)
    except RiskcertError as error:
        found.mismatches.append(f"The recorded run fails on this table: {error}")
        return
    given = f"{len(table):,} rows" + (f", read with {table.options}," if table.options else "")
    if _check_fingerprint(found, replay.certificate.fingerprint, given):
        _check_replay(found, replay)


def _as_given(record: Certificate, data: Any, groups: Any) -> tuple[Any, Any]:
    """Return the samples and the group labels that a run in Python would have been given."""
    if record.unit == "group" and groups is None:
        raise InputError("This certificate counts groups. Give them too, as groups= or --group.")
    if not is_table(data):
        return data, groups
    if isinstance(groups, str):
        return data.drop([groups]).frame, data.labels(groups)
    return data.frame, groups


def _check_python_run(found: Verification, data: Any, procedure: Any, groups: Any) -> None:
    record = found.certificate
    samples = as_samples(data, groups=groups)
    # Without a fingerprint, only a replay can tie a certificate to its data.
    if record.fingerprint is not None or procedure is None:
        given = f"{len(samples):,} {samples.unit}s"
        if not _check_fingerprint(found, samples.fingerprint, given):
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
        found.mismatches.append(f"The run is refused on this data: {error}")
    else:
        _check_replay(found, replay)


def _check_fingerprint(found: Verification, fingerprint: str | None, given: str) -> bool:
    stated = found.certificate.fingerprint
    other = f"The {given} have the fingerprint {fingerprint!r}, not {stated!r}: {_OTHER_DATA}"
    passed = f"The {given} have the recorded fingerprint, in the columns that the run uses."
    return found._record([other] * (fingerprint != stated), passed)


def _check_replay(found: Verification, replay: Replay) -> None:
    stated, replayed = found.certificate.to_dict(), replay.certificate.to_dict()
    remarks = (*_REMARKS, *_WORDS * (stated["release"] != replayed["release"]))
    claimed, earned = _claim(stated, remarks), _claim(replayed, remarks)
    clauses = [each for name in claimed for each in differences(claimed[name], earned[name], name)]
    rows = "failures" if replay.certificate.counts_failures else "support, violations"
    found.replay = replay
    if found._record(clauses, f"A replay gives the same event, assumptions, {rows} and bound."):
        for name in (name for name in remarks if name != "release"):
            if other := differences(stated[name], replayed[name], name):
                why = "which are no part of the claim" if name in _REMARKS else "as worded then"
                found.unchecked.append(f"Its {name}, {why}: {other[0]}.")


def _claim(certificate: dict[str, Any], remarks: tuple[str, ...]) -> dict[str, Any]:
    claim = {name: value for name, value in certificate.items() if name not in remarks}
    return {**claim, "parts": [_claim(part, remarks) for part in certificate["parts"]]}
