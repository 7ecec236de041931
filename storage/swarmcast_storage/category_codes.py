"""Categories as numbers. The formula is stored: the `value` of a categorical variable is such a code.

A code is a hash of the category's text, so no dictionary is shared between files or processes. Codes lie in a
range that no measurement has, which identifies a categorical variable by its values.
"""

import unicodedata
from hashlib import blake2b

import numpy as np
from numpy.typing import NDArray

BLANK_CODE = -9e14  # of a blank cell. Codes have 15 digits, which a spreadsheet keeps.
CODE_COUNT = 10**12


def encode_category(text: str) -> float:
    """Return the code of `text`, regardless of its case and spacing."""
    normalized_text = " ".join(unicodedata.normalize("NFKC", text).casefold().split())
    if not normalized_text:
        return BLANK_CODE
    digest = blake2b(normalized_text.encode(), digest_size=8).digest()
    return BLANK_CODE - 1 - int.from_bytes(digest) % CODE_COUNT


def is_category_code(values: NDArray[np.floating]) -> NDArray[np.bool_]:
    return (values <= BLANK_CODE) & (values >= BLANK_CODE - CODE_COUNT)
