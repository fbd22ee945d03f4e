"""The options that say how a policy is reached, what it sees and how long it may take."""

import re
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from kinitro.host.policies.entrants import Entrant

_OWNER = r"(?:(?P<owner>[\w .-]+)=)?"
_HEADER = re.compile(_OWNER + r"(?P<name>[^:=\s]+)\s*:\s*(?P<value>.*?)\s*")
_MAPPING = re.compile(_OWNER + r"(?P<path>.*)", re.DOTALL)

NoImages = Annotated[bool, typer.Option("--no-images", help="Send no pictures.")]
ActionTimeout = Annotated[
    float | None, typer.Option(metavar="S", help="Seconds for an action.  [default: 60]")
]
WarmupTimeout = Annotated[
    float | None,
    typer.Option(metavar="S", help="Seconds for /reset, and for the first action.  [default: 600]"),
]
Headers = Annotated[
    list[str] | None,
    typer.Option(metavar="'[NAME=]Header: value'", help="Sent to that policy, never stored."),
]
Token = Annotated[
    str | None, typer.Option(metavar="TOKEN", help="The server's bearer token, never stored.")
]
Mappings = Annotated[
    list[str] | None,
    typer.Option(metavar="[NAME=]FILE", help="For an openpi+ws:// or vla-eval+ws:// policy."),
]


def entrants(
    policies: list[str], headers: list[str] | None, token: str | None, mappings: list[str] | None
) -> list["Entrant"]:
    from kinitro.host.policies.entrants import Entrant

    chosen = [Entrant.parse(policy) for policy in policies]

    def add_header(owner: str | None, name: str, value: str, flag: str) -> None:
        index = _owner(chosen, owner, "://", flag, "--policy-header 'NAME=Header: value'")
        chosen[index] = replace(chosen[index], headers={**chosen[index].headers, name: value})

    for header in headers or ():
        if not (parts := _HEADER.fullmatch(header)):
            raise typer.BadParameter("expected 'Header: value'", param_hint="--policy-header")
        add_header(parts["owner"], parts["name"], parts["value"], "--policy-header")
    if token is not None:
        add_header(None, "Authorization", f"Bearer {token.strip()}", "--policy-token")
    for mapping in mappings or ():
        parts = _MAPPING.fullmatch(mapping)
        assert parts is not None
        index = _owner(
            chosen, parts["owner"], "+ws", "--policy-mapping", "--policy-mapping NAME=FILE"
        )
        chosen[index] = replace(chosen[index], mapping=parts["path"])
    return chosen


def _owner(chosen: list["Entrant"], name: str | None, mark: str, flag: str, example: str) -> int:
    """The entrant of that name, or else the only one that has `mark` in its URL."""
    found = [
        index
        for index, entrant in enumerate(chosen)
        if (entrant.name == name if name else mark in entrant.policy)
    ]
    if not found:
        problem = "no --policy has that NAME" if name else f"no --policy is a URL with {mark}"
        raise typer.BadParameter(problem, param_hint=flag)
    # One entrant's token must never be sent to another's server.
    if len(found) > 1:
        raise typer.BadParameter(f"say whose it is: --policy NAME=URL {example}", param_hint=flag)
    return found[0]
