"""Stable ids of enrolled individuals, derived from their photos.

An id is a bottom-k MinHash sketch of the enrolled crops. The same photos therefore give the same
id on any computer, and overlapping sets of photos give ids that very probably share a hash.
"""

import hashlib
import re
from collections.abc import Iterable

_SKETCH_SIZE = 6
_HASH_BYTES = 4


def derive_individual_id(jpegs: Iterable[bytes]) -> str:
    hashes = {hashlib.sha256(jpeg).digest()[:_HASH_BYTES].hex() for jpeg in jpegs}
    return "-".join(sorted(hashes)[:_SKETCH_SIZE])


def has_shared_photo(first_id: str, second_id: str) -> bool:
    """False for an id that was not derived from photos."""
    first_hashes = re.findall(f"(?:^|-)([0-9a-f]{{{2 * _HASH_BYTES}}})(?=-|$)", first_id)
    return not set(first_hashes).isdisjoint(second_id.split("-"))
