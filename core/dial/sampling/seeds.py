"""Where seeds come from, and the hash under the dice."""

import hashlib
import os


def fresh_seed() -> int:
    return int.from_bytes(os.urandom(4))


def derive_seed(seed: int, name: object) -> int:
    """A seed that belongs to `name`, whatever other names there are."""
    return key("seed", seed, name) % 2**32


def key(stream: str, seed: int, where: object) -> int:
    """64 even bits. Each stream is independent of the others."""
    text = f"{stream} {seed} {where}".encode(errors="surrogatepass")
    return int.from_bytes(hashlib.blake2b(text, digest_size=8).digest())
