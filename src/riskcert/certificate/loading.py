"""Opening saved certificates."""

from dataclasses import replace

import msgspec

from riskcert import formats
from riskcert.certificate.mean_risk import MeanRiskCertificate
from riskcert.certificate.private import PrivateCertificate
from riskcert.certificate.record import Certificate
from riskcert.certificate.rows import Rows
from riskcert.certificate.tracking import TrackingCertificate
from riskcert.errors import FileError, InputError
from riskcert.formats.files import PathLike

SavedRecord = Certificate | PrivateCertificate | TrackingCertificate | MeanRiskCertificate

_OTHER_KINDS: tuple[type[SavedRecord], ...] = (
    PrivateCertificate,
    TrackingCertificate,
    MeanRiskCertificate,
)


def _decode_rows(_: type, value: object) -> Rows:
    return Rows(msgspec.convert(value, list[int]))


def read_record(path: PathLike) -> SavedRecord:
    """Return a saved certificate of any kind as it stands, without checking its numbers."""
    content = formats.CERTIFICATE.decoded(path)
    others = (kind for kind in _OTHER_KINDS if content.get("format") == kind.FORMAT.name)
    kind: type[SavedRecord] = next(others, Certificate)
    with kind.FORMAT.reading(path):
        record = msgspec.convert(kind.FORMAT.opened(content, path), kind, dec_hook=_decode_rows)
    return _fill_defaults(record)


def _fill_defaults(record: SavedRecord) -> SavedRecord:
    """Return ``record`` with every field set. msgspec would not write one that the file omits."""
    if isinstance(record, Certificate):
        return replace(record, parts=tuple(map(_fill_defaults, record.parts)))  # type: ignore[arg-type]
    return replace(record)


def read_certificate(path: PathLike) -> Certificate | PrivateCertificate:
    """Return the certificate of a saved region, model, rule or design, as it stands."""
    if isinstance(record := read_record(path), TrackingCertificate):
        raise FileError(f"{path} is about limits that track a record, and no saved result.")
    if isinstance(record, MeanRiskCertificate):
        raise FileError(f"{path} is about the steps of a closed loop, and no saved result.")
    return record


def load_certificate(path: PathLike) -> SavedRecord:
    """Return a saved `Certificate`, or one of a private fit, of tracking or of a mean risk.

    A file whose bound does not follow from its own evidence is refused as damaged.
    """
    certificate = read_record(path)
    try:
        mismatches = certificate.mismatches()
    except InputError as error:
        raise FileError(f"{path} is damaged: {error}") from error
    if mismatches:
        raise FileError(f"{path} is damaged: {'; '.join(mismatches)}.")
    return certificate
