"""Bytes to text."""

import codecs
import io
from typing import BinaryIO

from riskcert.errors import Answer, FileError, FileQuestion, Option

OTHER_ENCODING = Answer(Option("encoding"), "you know in which encoding the file was saved")

_BLOCK = 2**17

_UNICODE = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be")
# A table has few letters to judge by. Given every encoding, chardet takes "°C" for Chinese.
_CODE_PAGES = ("cp1252", "cp1250", "cp1251", "cp932")


def encoding_of(file: BinaryIO, name: str, code_page: str | None = None) -> str:
    """Return chardet's choice among Unicode and the usual code pages, or the one that is named."""
    # ASCII tells nothing, and rows of digits drown out the few letters that do.
    blocks = iter(lambda: file.read(_BLOCK) + file.readline(_BLOCK), b"")
    if not (content := next(filter(_is_telling, blocks), b"")):
        return "utf-8"
    if b"\0" not in content:  # UTF-16 cannot be cut at single bytes.
        lines = content.translate(None, b"0123456789.,").splitlines(keepends=True)
        content = b"".join(dict.fromkeys(line for line in lines if _is_telling(line)))
    import chardet

    among = (*_UNICODE, *([code_page] if code_page else _CODE_PAGES))
    try:
        found = chardet.detect(content, include_encodings=among, max_bytes=len(content))["encoding"]
    except ValueError as error:
        seen = f"Cannot tell the encoding of {name}: {error}."
        raise FileQuestion(seen, OTHER_ENCODING) from error
    if found is None:
        raise FileError(f"{name} is not text, nor of another format that riskcert reads.")
    return codecs.lookup(found).name.replace("ascii", "utf-8")


def _is_telling(content: bytes) -> bool:
    return not content.isascii() or b"\0" in content


def as_utf8(content: bytes, name: str, encoding: str | None = None) -> bytes:
    """Return a text file in UTF-8 without a byte-order mark."""
    encoding = encoding or encoding_of(io.BytesIO(content), name)
    try:
        return content.decode(encoding).removeprefix("\ufeff").encode()
    except (LookupError, ValueError) as error:
        seen = f"Cannot read {name} as {encoding}: {error}. Save it as UTF-8."
        raise FileQuestion(seen, OTHER_ENCODING) from error
