"""Where the server listens, and whom it answers."""

import hmac
import re
import socket
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import ip_address

from dial.errors import DialError, InputError

_UNSENT_BYTES = 2**14  # that the system may hold for one connection
_LOOPBACK = r"(localhost|127(\.\d{1,3}){3}|\[::1\])(:\d+)?"
_OWN_HOST = re.compile(rf"{_LOOPBACK}|host\.docker\.internal(:\d+)?", re.IGNORECASE)


def listen(host: str, port: int, key: str | None) -> socket.socket:
    """Open the listening socket. Without an API key, only a loopback address is allowed."""
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
    except (OSError, UnicodeError) as error:
        raise InputError(f"`host` {host!r} is not an address or a known name.") from error
    if not key and not ip_address(address[0]).is_loopback:
        raise InputError(
            f"other machines could reach {host}, so it needs `api_key` or DIAL_API_KEY."
        )
    try:
        listener = socket.create_server(address, family=family, backlog=1024)
    except OSError as error:
        reason = (error.strerror or "").partition(" (")[0].lower()
        raise DialError(f"cannot listen on {host}:{port}: {reason}. Try another `port`.") from error
    with suppress(OSError):  # connections inherit it; else each streamed token could wait 40 ms
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    with suppress(OSError, AttributeError):  # else megabytes are written for a stalled client
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NOTSENT_LOWAT, _UNSENT_BYTES)
    return listener


def checked_key(key: str | None) -> str | None:
    """Refuse a malformed API key. An empty one is most likely a variable that was never set."""
    if key is not None and not re.fullmatch(r"[!-~]+", key):
        raise InputError("the API key must be one or more ASCII characters, with no spaces.")
    return key


def checked_origin(origin: str) -> str:
    if not re.fullmatch(r"\*|[a-z][a-z0-9+.-]*://[^/\s*]+/?", origin, re.IGNORECASE):
        raise InputError(
            f"`allow_origin` takes one like https://example.com, or *; not {origin!r}."
        )
    return origin.removesuffix("/").lower()


@dataclass(frozen=True)
class Access:
    """The rules for who may call the server."""

    loopback: bool
    key: str | None = None
    origins: Sequence[str] = ()

    @property
    def origin_pattern(self) -> str:
        others = (".*" if each == "*" else re.escape(each) for each in self.origins)
        return "|".join([f"https?://{_LOOPBACK}", *others])

    def why_forbidden(self, headers: Mapping[str, str]) -> str | None:
        """The reason to refuse a call from another site's page; None for any other call.

        Such a page gives itself away by its Origin or, after DNS rebinding, by its Host.
        """
        host = headers.get("host", "")
        origin = headers.get("origin")
        if self.loopback and not _OWN_HOST.fullmatch(host):
            return f"the Host {host!r} is not this machine; use localhost."
        if origin is not None and not re.fullmatch(self.origin_pattern, origin):
            return f"pages from {origin!r} may not use this server; see --allow-origin."
        return None

    def why_unauthorised(self, headers: Mapping[str, str]) -> str | None:
        """The reason to refuse a call that lacks the API key; None if it has it or needs none."""
        scheme, _, given = headers.get("authorization", "").partition(" ")
        matches = hmac.compare_digest(given.strip().encode("latin-1"), (self.key or "").encode())
        if not self.key or (matches and scheme.lower() == "bearer"):
            return None
        return "this server needs its key, as `Authorization: Bearer KEY`."
