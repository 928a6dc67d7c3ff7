"""Opening saved certificates."""

import msgspec

from riskcert import formats
from riskcert.certificate.private import PrivateCertificate
from riskcert.certificate.record import Certificate
from riskcert.certificate.rows import Rows
from riskcert.errors import FileError, InputError
from riskcert.formats.files import PathLike


def _decode_rows(_: type, value: object) -> Rows:
    return Rows(msgspec.convert(value, list[int]))


def read_certificate(path: PathLike) -> Certificate | PrivateCertificate:
    """Return a saved certificate as it stands, without checking its numbers."""
    content = formats.CERTIFICATE.decoded(path)
    is_private = content.get("format") == PrivateCertificate.FORMAT.name
    kind: type[Certificate | PrivateCertificate] = PrivateCertificate if is_private else Certificate
    with kind.FORMAT.reading(path):
        return msgspec.convert(kind.FORMAT.opened(content, path), kind, dec_hook=_decode_rows)


def load_certificate(path: PathLike) -> Certificate | PrivateCertificate:
    """Return a saved `Certificate` or `PrivateCertificate`.

    A file whose bound does not follow from its own evidence is refused as damaged.
    """
    certificate = read_certificate(path)
    try:
        mismatches = certificate.mismatches()
    except InputError as error:
        raise FileError(f"{path} is damaged: {error}") from error
    if mismatches:
        raise FileError(f"{path} is damaged: {'; '.join(mismatches)}.")
    return certificate
