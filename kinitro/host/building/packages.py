"""How this host reaches packages, read from its environment for uv and for image builds."""

import os
import shlex
from collections.abc import Mapping
from pathlib import Path

from kinitro.errors import KinitroError
from kinitro.host.families.staging import File

LENT_FOLDER = "/run/kinitro-build"
DEFAULT_INDEX = ("PIP_INDEX_URL", "UV_DEFAULT_INDEX", "UV_INDEX_URL")
INDEX_STRATEGY = "UV_INDEX_STRATEGY"
_CERTIFICATES = ("PIP_CERT", "SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")
_PROXIES = ("HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "no_proxy")
_SYNONYMS = (
    DEFAULT_INDEX,
    ("PIP_EXTRA_INDEX_URL", "UV_EXTRA_INDEX_URL"),
    ("PIP_TRUSTED_HOST", "UV_INSECURE_HOST"),
    (INDEX_STRATEGY,),
)


def _first_set(names: tuple[str, ...]) -> str | None:
    return next((os.environ[name] for name in names if os.environ.get(name)), None)


def _index_settings() -> dict[str, str]:
    """Each setting under both pip's name and uv's."""
    return {
        name: value for names in _SYNONYMS if (value := _first_set(names)) for name in names[:2]
    }


def uv_environment() -> dict[str, str]:
    certificates = _first_set(_CERTIFICATES)
    trust = {"SSL_CERT_FILE": certificates} if certificates else {}
    return _index_settings() | trust | dict(os.environ)


def with_index_hint(message: str) -> str:
    """Add our form of uv's advice about several indexes, if `message` holds that advice."""
    if "--index-strategy" not in message:
        return message
    return (
        f"{message}\nIf you trust all of these indexes equally, as pip does, "
        f"set {INDEX_STRATEGY}=unsafe-best-match and run this again."
    )


def proxy_build_args() -> dict[str, str]:
    """Docker keeps these out of an image's history."""
    return {name: os.environ[name] for name in _PROXIES if name in os.environ}


def lent_files(variables: Mapping[str, str]) -> dict[str, File]:
    """Files for `LENT_FOLDER`: a script that exports the settings, and the certificates."""
    files, settings = {}, _index_settings() | dict(variables)
    if certificates := _first_set(_CERTIFICATES):
        try:
            files["ca.pem"] = File(Path(certificates).read_bytes())
        except OSError as error:
            raise KinitroError(
                f"cannot read the certificates in {certificates}: {error.strerror}"
            ) from error
        settings |= dict.fromkeys((*_CERTIFICATES, "GIT_SSL_CAINFO"), f"{LENT_FOLDER}/ca.pem")
    if settings:
        # An installer's cache would keep the index's address.
        settings |= {"PIP_NO_CACHE_DIR": "1", "UV_NO_CACHE": "1"}
        lines = (f"export {name}={shlex.quote(value)}\n" for name, value in settings.items())
        files["settings"] = File("".join(lines).encode())
    return files
