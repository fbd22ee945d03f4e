"""Name look-ups, and the tests that tell a failure of our own network from a policy's.

A policy's owner controls its name server and its addresses, and can send any ICMP error. So a
failure counts as local only on evidence that they cannot produce.
"""

import errno
import ipaddress
import math
import queue
import secrets
import socket
import threading
from typing import Any, NamedTuple

from kinitro.errors import NetworkFault, PolicyFault
from kinitro.worker.policies.endpoint import Endpoint, is_link_local

LOOK_UP_SECONDS = 30.0
LOCAL_ERRNOS = {errno.EMFILE, errno.ENFILE, errno.ENOMEM, errno.ENOBUFS}
"""This machine has run out of something."""


class Address(NamedTuple):
    family: int
    sockaddr: tuple[Any, ...]


# Reserved for documentation (RFC 5737, RFC 3849), so only a default route leads to them.
_ANYWHERE = (
    Address(socket.AF_INET, ("192.0.2.1", 9)),
    Address(socket.AF_INET6, ("2001:db8::1", 9)),
)


def look_up(host: str, port: int) -> list[Address]:
    """Resolve a policy's host, within a time limit. Connect to these, and not to the name."""
    try:
        found = _addresses(host, port)
    except (OSError, UnicodeError) as error:
        problem = f"cannot resolve {host}: {error}"
        if _is_temporary(error) and not _resolver_works():
            raise NetworkFault(f"{problem}, and this machine resolves no other name") from error
        raise PolicyFault(problem) from error
    for address in found:
        if is_link_local(address.sockaddr[0]):
            raise PolicyFault(
                f"{host} is the link-local address {address.sockaddr[0]}, which is refused: "
                "cloud metadata services live there"
            )
    return found


def has_route(address: Address) -> bool:
    """Ask this machine's routing table. Connecting a UDP socket sends nothing."""
    try:
        with socket.socket(address.family, socket.SOCK_DGRAM) as probe:
            probe.connect(address.sockaddr)
    except OSError as error:
        return error.errno in LOCAL_ERRNOS  # Then the table was never asked.
    return True


def is_offline() -> bool:
    """Check whether this machine has no default route."""
    return not any(map(has_route, _ANYWHERE))


def seconds_since_pause(host: Endpoint) -> float:
    """Ask the host. While it is paused this waits, as the policy's reply has to."""
    try:
        with socket.create_connection((host.host, host.port)) as asking, asking.makefile() as lines:
            return float(lines.readline())
    except (OSError, ValueError):
        return math.inf  # With no answer, no pause is proved.


def _is_temporary(error: Exception) -> bool:
    """Tell a resolver that gave no answer from one that says that the name does not exist."""
    if isinstance(error, socket.gaierror):
        return error.errno == socket.EAI_AGAIN
    return isinstance(error, OSError)


def _resolver_works() -> bool:
    """Look up a name that no cache holds and no entrant controls. "No such name" is an answer."""
    try:
        _addresses(f"kinitro-{secrets.token_hex(8)}.example.com.", 0)
    except OSError as error:
        return not _is_temporary(error)
    return True


def _addresses(host: str, port: int) -> list[Address]:
    answers: queue.SimpleQueue[list[Any] | Exception] = queue.SimpleQueue()

    def ask() -> None:
        try:
            answers.put(socket.getaddrinfo(host, port, type=socket.SOCK_STREAM))
        except Exception as error:
            answers.put(error)

    try:
        ipaddress.ip_address(host)
    except ValueError:  # A name. getaddrinfo takes no timeout, so it runs in a thread.
        threading.Thread(target=ask, daemon=True).start()
    else:
        ask()
    try:
        answer = answers.get(timeout=LOOK_UP_SECONDS)
    except queue.Empty:
        raise TimeoutError(f"no answer in {LOOK_UP_SECONDS:g} s") from None
    if isinstance(answer, Exception):
        raise answer
    return [Address(family, sockaddr) for family, *_, sockaddr in answer]
