"""A user's file as text."""

import math
from pathlib import Path

from charset_normalizer import from_bytes

from pricing.errors import InputError

MAX_BYTES = 64 * 2**20
ENCODINGS = ["utf_8", "utf_16", "cp1252"]


def encoding_of(content: bytes, name: object) -> str:
    """The first of ENCODINGS that fits: short UTF-8 can look as much like Windows text as like itself."""
    matches = from_bytes(content, cp_isolation=ENCODINGS, threshold=math.inf)
    if not matches:
        raise InputError(f"{name}: not a text file; save it as UTF-8")
    return min((match.encoding for match in matches), key=ENCODINGS.index)


def read_text(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path}: larger than the limit of {MAX_BYTES >> 20} MB")
        content = path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror})") from None
    return content.decode(encoding_of(content, path)).removeprefix("\ufeff")
