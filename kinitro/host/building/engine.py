"""The connection to a Docker engine, and its errors in plain words."""

from collections.abc import Iterator
from contextlib import contextmanager

import docker
import requests
from docker.errors import APIError, DockerException

from kinitro.errors import KinitroError

_CALL_SECONDS = 300


def connect(url: str | None = None) -> docker.DockerClient:
    environment = None if url is None else {"DOCKER_HOST": url}
    try:
        return docker.from_env(timeout=_CALL_SECONDS, max_pool_size=64, environment=environment)
    except DockerException as error:
        denied = "Permission denied" in str(error)
        step = "add yourself to the docker group" if denied else "start it, or set DOCKER_HOST"
        raise KinitroError(
            f"cannot reach a Docker engine: {step}. To score without Docker, use --runtime process"
        ) from error


@contextmanager
def explained(doing: str) -> Iterator[None]:
    """Turn the SDK's errors into ones that read "could not <doing>: <reason>"."""
    try:
        yield
    except APIError as error:
        raise KinitroError(f"could not {doing}: {error.explanation}") from error
    except (DockerException, requests.RequestException) as error:
        raise KinitroError(f"could not {doing}: {error}") from error
