"""Asks an image registry what it holds. No Docker engine is needed, and no layer is fetched."""

import hashlib
import re
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any

import httpx
from docker import auth

from kinitro.errors import KinitroError, UsageError, one_line
from kinitro.worker.policies.endpoint import is_loopback

_REFERENCE = re.compile(
    r"(?P<repository>(?:[A-Za-z0-9][A-Za-z0-9.-]*(?::\d{1,5})?/)?[a-z0-9][a-z0-9._/-]{0,254})"
    r"(?::(?P<tag>\w[\w.-]{0,127}))?(?:@(?P<digest>sha256:[0-9a-f]{64}))?",
    re.ASCII,
)
_MANIFEST_TYPES = (
    "application/vnd.oci.image.index.v1+json",
    "application/vnd.oci.image.manifest.v1+json",
    "application/vnd.docker.distribution.manifest.list.v2+json",
    "application/vnd.docker.distribution.manifest.v2+json",
)
_ABSENT = (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN, HTTPStatus.NOT_FOUND)


class NotPushed(KinitroError):
    """Registries do not tell an image that is absent from one that is private."""


@dataclass(frozen=True)
class Pushed:
    reference: str
    """By digest."""
    labels: dict[str, str]


class Reference:
    def __init__(self, text: str) -> None:
        if not (found := _REFERENCE.fullmatch(text)):
            raise UsageError(f"{one_line(text)!r} cannot name an image; write REGISTRY/NAME:TAG")
        self.text = text
        self.repository = found["repository"]
        self.version = found["digest"] or found["tag"] or "latest"
        self.registry, self.path = auth.resolve_repository_name(self.repository)
        self.on_loopback = is_loopback(self.registry.partition(":")[0])

    @property
    def api(self) -> str:
        if self.registry == auth.INDEX_NAME:
            library = "" if "/" in self.path else "library/"
            return f"https://registry-1.docker.io/v2/{library}{self.path}"
        return f"{'http' if self.on_loopback else 'https'}://{self.registry}/v2/{self.path}"


def look_up(image: Reference, anonymous: bool) -> Pushed:
    """Unless `anonymous`, what `docker login` stored is used."""
    try:
        with httpx.Client(
            headers={"Accept": ", ".join(_MANIFEST_TYPES)},
            follow_redirects=True,
            timeout=30,
            trust_env=not image.on_loopback,
        ) as http:
            reply = http.get(f"{image.api}/manifests/{image.version}")
            if reply.status_code == HTTPStatus.UNAUTHORIZED:
                _log_in(http, reply, None if anonymous else _credentials(image))
                reply = http.get(reply.url)
            digest = hashlib.sha256(reply.raise_for_status().content).hexdigest()
            return Pushed(f"{image.repository}@sha256:{digest}", _labels(http, image, reply.json()))
    except httpx.HTTPStatusError as error:
        if (status := error.response.status_code) in _ABSENT:
            private = "it is not public" if anonymous else "it needs `docker login`"
            raise NotPushed(f"{image.text} has not been pushed, or {private}") from None
        raise KinitroError(f"the registry {image.registry} answered {status}") from None
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise KinitroError(f"cannot reach the registry {image.registry}: {error}") from None
    except (ValueError, LookupError):
        raise KinitroError(f"{image.registry} does not describe {image.text} as an image") from None


def _labels(http: httpx.Client, image: Reference, manifest: dict[str, Any]) -> dict[str, str]:
    def fetch(kind: str, descriptor: dict[str, Any]) -> Any:
        return http.get(f"{image.api}/{kind}/{descriptor['digest']}").raise_for_status().json()

    if "manifests" in manifest:  # One for each platform, among attestations that have none.
        linux = [each for each in manifest["manifests"] if each["platform"]["os"] == "linux"]
        manifest = fetch("manifests", linux[0])
    return dict(fetch("blobs", manifest["config"])["config"].get("Labels") or {})


def _credentials(image: Reference) -> tuple[str, str] | None:
    stored = auth.load_config().resolve_authconfig(image.registry) or {}
    login = {key.lower(): value for key, value in stored.items()}
    return (login["username"], login["password"]) if "password" in login else None


def _log_in(http: httpx.Client, refusal: httpx.Response, login: tuple[str, str] | None) -> None:
    scheme, _, fields = refusal.headers.get("WWW-Authenticate", "").partition(" ")
    if scheme.lower() == "bearer":
        challenge = dict(re.findall(r'(\w+)="([^"]*)"', fields))
        grant = http.get(challenge.pop("realm"), params=challenge, auth=login)
        tokens = grant.raise_for_status().json()
        http.headers["Authorization"] = f"Bearer {tokens.get('token') or tokens['access_token']}"
    elif login:
        http.auth = login
