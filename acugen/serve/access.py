"""Who may call, and how often."""

import hashlib
import hmac
import math
import os
import threading
import time
from collections.abc import Callable, MutableSequence
from pathlib import Path

from acugen.common.text import decode_text
from acugen.serve.settings import BadSetting, Settings
from acugen.wire.errors import RateLimited, Unauthorized

Header = Callable[[str], str | None]  # a request's header, by its name

# Not an option: a command line can be read by every user of the machine.
KEYS_VARIABLE = "ACUGEN_API_KEYS"


def take_keys(settings: Settings) -> tuple[bytes, ...]:
    """The keys' hashes. The keys themselves leave the environment, and never reach a worker."""
    sources = {KEYS_VARIABLE: os.environ.pop(KEYS_VARIABLE).split(",")} if KEYS_VARIABLE in os.environ else {}
    if settings.api_keys_file:
        try:
            lines = decode_text(Path(settings.api_keys_file).read_bytes()).splitlines()
        except (OSError, UnicodeError) as error:
            cause = getattr(error, "strerror", "it is not text")
            raise BadSetting(f"the keys cannot be read: {cause}", "Check the file.", settings.api_keys_file) from None
        sources[settings.api_keys_file] = [line for line in lines if not line.lstrip().startswith("#")]
    keys = []
    for source, listed in sources.items():
        found = [key.strip() for key in listed if key.strip()]
        if not found:  # a secret that failed to arrive must not open the door
            raise BadSetting("there is no key here", "Add one, or leave this out to serve without keys.", source)
        if not all(key.isascii() and key.isprintable() and " " not in key for key in found):
            raise BadSetting("a key has a character that no header can carry", "Use ASCII, without spaces.", source)
        keys += found
    return tuple(dict.fromkeys(map(_hashed, keys)))


def offered_key(header: Header) -> str:
    """From `x-api-key`, or else from `Authorization: Bearer`. Empty if the caller sent neither."""
    scheme, _, token = (header("authorization") or "").partition(" ")
    return header("x-api-key") or (token if scheme.lower() == "bearer" else "")


class Gate:
    """With no keys, everyone is one caller."""

    def __init__(self, keys: tuple[bytes, ...], settings: Settings, buckets: MutableSequence[float]) -> None:
        self.keys = keys
        self.rate = settings.rate_limit
        self.burst = settings.rate_burst or math.ceil(self.rate)
        self.is_open = not keys and not self.rate
        # For each key, the time at which its bucket will be full again.
        self._full_at = buckets
        # Not shared among workers: one that is killed while holding a shared lock would stop them all.
        self._lock = threading.Lock()

    def identify(self, header: Header) -> int:
        if not self.keys:
            return 0
        offered = _hashed(offered_key(header).strip())
        matches = [number for number, key in enumerate(self.keys) if hmac.compare_digest(key, offered)]
        if not matches:
            raise Unauthorized("send a valid API key, as `x-api-key` or `Authorization: Bearer`")
        return matches[0]

    def admit(self, header: Header) -> None:
        caller = self.identify(header)
        if not self.rate:
            return
        with self._lock:
            now = time.monotonic()
            full_at = max(self._full_at[caller], now)
            if (wait := full_at - now - (self.burst - 1) / self.rate) > 0:
                raise RateLimited(f"over {self.rate:g} calls a second (--rate-limit)", retry_after=wait)
            self._full_at[caller] = full_at + 1 / self.rate


def _hashed(key: str) -> bytes:
    return hashlib.sha256(key.encode(errors="replace")).digest()
