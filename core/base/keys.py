"""Keys for random draws.

A draw is a hash of a key and an index, never the next number of a stream, so it does not depend
on threads, on the order of work, or on where training was interrupted.
"""

import hashlib


def derive_key(*parts: int | str) -> int:
    """Hash `parts`, a seed or key and labels that identify its use, to a key in [0, 2**63)."""
    text = "/".join(map(str, parts))
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest(), "little") >> 1
