"""A hash that is the same in every process and release, for ids, seeds and shards."""

from hashlib import blake2b


def stable_hash(text: str, size: int) -> bytes:
    return blake2b(text.encode(), digest_size=size).digest()
