"""Starts a worker's container with no more rights than it needs, and removes it."""

from collections.abc import Mapping, Sequence
from http import HTTPStatus

import docker
from docker.errors import APIError
from docker.types import DeviceRequest, LogConfig

from kinitro.errors import UsageError
from kinitro.metadata import Resources

WORKER_PORT = "8000/tcp"
WORKER_USER = 10001
_PROCESSES_A_SLOT = 256


def gpu_request(gpus: str) -> DeviceRequest:
    """Takes what `docker run --gpus` does: `all`, a count, or `device=0,1`."""
    capabilities = [["gpu", "compute", "utility", "graphics"]]
    if gpus.startswith("device="):
        return DeviceRequest(device_ids=gpus[7:].split(","), capabilities=capabilities)
    if gpus != "all" and not gpus.isdecimal():
        raise UsageError(f"--gpus takes all, a count or device=0,1; got {gpus!r}")
    return DeviceRequest(count=-1 if gpus == "all" else int(gpus), capabilities=capabilities)


def create_container(
    engine: docker.DockerClient,
    image: str,
    resources: Resources,
    slots: int,
    environment: Mapping[str, str],
    labels: Mapping[str, str],
    gpus: str | None,
    volumes: Sequence[str] = (),
) -> docker.models.containers.Container:
    memory = f"{resources.memory_mb * slots}m"
    gpus = gpus or (str(resources.gpus) if resources.gpus else None)
    return engine.containers.create(
        image,
        environment=dict(environment),
        labels=dict(labels),
        ports={WORKER_PORT: ("127.0.0.1", None)},
        user=f"{WORKER_USER}:{WORKER_USER}",
        cap_drop=["ALL"],
        security_opt=["no-new-privileges"],
        read_only=True,
        tmpfs={"/tmp": "size=512m,mode=1777"},
        volumes=list(volumes),
        mem_limit=memory,
        memswap_limit=memory,
        pids_limit=_PROCESSES_A_SLOT * (slots + 1),
        init=True,
        log_config=LogConfig(type="json-file", config={"max-size": "10m"}),
        device_requests=[gpu_request(gpus)] if gpus else None,
        use_config_proxy=False,
    )


def remove_container(engine: docker.DockerClient, container_id: str) -> None:
    try:
        engine.api.remove_container(container_id, force=True, v=True)
    except APIError as error:
        if error.status_code not in (HTTPStatus.NOT_FOUND, HTTPStatus.CONFLICT):  # Gone, or going.
            raise
