"""Keyed digests with which a saved model matches listeners without storing their ids.

An unkeyed hash of an email address is open to a dictionary attack, so these are HMACs, and the model omits the key.
"""

import hmac
import os
import secrets
import warnings
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from platformdirs import user_data_path

from poe_cvx.common.errors import DataWarning, InputError
from poe_cvx.files.atomic_write import lock_file, write_atomically

KEY_BYTES = 32


def get_key_path() -> Path:
    """Return POE_CVX_KEY, or a path in the user's data directory. Not the cache: a lost key cannot be regenerated."""
    return Path(os.environ.get("POE_CVX_KEY") or user_data_path("poe-cvx", appauthor=False) / "listeners.key")


def compute_digest(key: bytes, text: str) -> str:
    """Return HMAC-SHA-256 truncated to 128 bits, in hexadecimal."""
    return hmac.digest(key, text.encode(errors="surrogatepass"), "sha256")[:16].hex()


class KeyFingerprint(NamedTuple):
    """What a model stores about its key. The field names are stored keys.

    The salt makes a listener's digests unlinkable between models with different sets of listeners.
    """

    salt: str
    check: str  # a digest that identifies the user's key

    @classmethod
    def from_listeners(cls, listeners: Collection[str]) -> tuple["KeyFingerprint", bytes]:
        """Return a fingerprint and the model key. Both are deterministic in `listeners`, so solves are reproducible."""
        user_key = _read_or_create_user_key()
        salt = compute_digest(user_key, "salt " + "\n".join(sorted(listeners)))
        return cls(salt, compute_digest(user_key, f"check {salt}")), _derive_model_key(user_key, salt)

    def derive_model_key(self) -> bytes | None:
        """Return the model key, or None if the user's key is missing or does not match this fingerprint."""
        user_key = _read_user_key()
        is_match = user_key and compute_digest(user_key, f"check {self.salt}") == self.check
        return _derive_model_key(user_key, self.salt) if is_match else None


def _derive_model_key(user_key: bytes, salt: str) -> bytes:
    return compute_digest(user_key, f"key {salt}").encode()


def _read_user_key() -> bytes:
    """Return b"" if the key file is missing, unreadable or too short."""
    with suppress(OSError):
        if len(key := get_key_path().read_bytes().strip()) >= KEY_BYTES:
            return key
    return b""


def _read_or_create_user_key() -> bytes:
    """Return the user's key, creating it on first use."""
    new_key = secrets.token_hex(KEY_BYTES).encode()
    if not _read_user_key():
        with suppress(OSError, InputError):
            _create_key_file(get_key_path(), new_key)
    if key := _read_user_key():
        return key
    message = (
        f"no key can be kept in {get_key_path()}, so the saved model cannot embed new items by their listeners; "
        "set POE_CVX_KEY to a new file in a writable directory, and solve again"
    )
    warnings.warn(message, DataWarning, stacklevel=2)
    return new_key


def _create_key_file(path: Path, key: bytes) -> None:
    """Write `key` to `path`, unless that file has content, such as the key of a concurrent process."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with lock_file(path):
        if path.exists() and path.stat().st_size:
            return
        with write_atomically(path) as temporary_path:
            temporary_path.chmod(0o600)
            temporary_path.write_bytes(key + b"\n")
        path.chmod(0o600)  # a replaced empty file passes on its own mode
