"""Kubernetes objects for workers, as plain data."""

import re
from typing import Any

from kinitro.errors import UsageError, one_line
from kinitro.host.runtimes.base import SECRET_VARIABLE, SLOTS_VARIABLE
from kinitro.host.runtimes.docker.containers import WORKER_USER
from kinitro.host.runtimes.hosted import PORT, Size

Manifest = dict[str, Any]
_PART_OF = {"app.kubernetes.io/name": "kinitro"}


def checked_name(flag: str, name: str, longest: int = 63) -> str:
    if len(name) > longest or not re.fullmatch(r"[a-z0-9]([a-z0-9-]*[a-z0-9])?", name):
        raise UsageError(
            f"{flag} takes up to {longest} lower-case letters, digits and inner '-'; "
            f"got {one_line(name)!r}"
        )
    return name


def labels(group: str) -> dict[str, str]:
    return _PART_OF | {"app.kubernetes.io/instance": group}


def metadata(name: str, group: str, owner: Manifest | None = None) -> Manifest:
    """The cluster deletes an object when its `owner` goes."""
    return {"name": name, "labels": labels(group)} | ({"ownerReferences": [owner]} if owner else {})


def secret(about: Manifest, value: str) -> Manifest:
    return {
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": about,
        "stringData": {"secret": value},
    }


def pod_spec(image: str, size: Size, slots: int, secret_name: str) -> Manifest:
    """Meets the `restricted` Pod Security Standard."""

    # Not HTTP, since a path would hold the secret. The port opens once the family has loaded.
    def probe(period: int, failures: int) -> Manifest:
        return {
            "tcpSocket": {"port": PORT},
            "periodSeconds": period,
            "timeoutSeconds": 5,
            "failureThreshold": failures,
        }

    limits = {"memory": size.memory} | ({"nvidia.com/gpu": str(size.gpus)} if size.gpus else {})
    from_secret = {"secretKeyRef": {"name": secret_name, "key": "secret"}}
    container = {
        "name": "worker",
        "image": image,
        "ports": [{"containerPort": PORT}],
        "env": [
            {"name": SECRET_VARIABLE, "valueFrom": from_secret},
            {"name": SLOTS_VARIABLE, "value": str(slots)},
        ],
        # No limit on CPU: a throttled worker only wastes what the node has idle.
        "resources": {"requests": {"cpu": size.cpu, **limits}, "limits": limits},
        "startupProbe": probe(1, 300),
        "readinessProbe": probe(5, 3),
        "livenessProbe": probe(10, 3),
        "securityContext": {
            "allowPrivilegeEscalation": False,
            "readOnlyRootFilesystem": True,
            "capabilities": {"drop": ["ALL"]},
        },
        "volumeMounts": [{"name": "tmp", "mountPath": "/tmp"}],
    }
    return {
        "containers": [container],
        "volumes": [{"name": "tmp", "emptyDir": {"sizeLimit": "512Mi"}}],
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,
        "terminationGracePeriodSeconds": 2,
        "securityContext": {
            "runAsNonRoot": True,
            "runAsUser": WORKER_USER,
            "runAsGroup": WORKER_USER,
            "seccompProfile": {"type": "RuntimeDefault"},
        },
    }


def pod(about: Manifest, spec: Manifest) -> Manifest:
    """It is not restarted in place, so the cause of its end can still be read."""
    spec = spec | {"restartPolicy": "Never"}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": about, "spec": spec}


def lease(about: Manifest, spec: Manifest, seconds: int) -> Manifest:
    """A Job that runs nothing, and that the cluster deletes unless its deadline keeps moving."""
    return {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": about,
        "spec": {
            "parallelism": 0,
            "completions": 1,
            "activeDeadlineSeconds": seconds,
            "ttlSecondsAfterFinished": 0,
            "template": {"spec": spec | {"restartPolicy": "Never"}},
        },
    }


def standing(name: str, spec: Manifest, workers: int, secret_value: str) -> list[Manifest]:
    """Long-lived workers, each with a name of its own: a balancer would split an attempt."""
    service = {"clusterIP": "None", "selector": labels(name), "ports": [{"port": PORT}]}
    workload = {
        "serviceName": name,
        "replicas": workers,
        "podManagementPolicy": "Parallel",
        "selector": {"matchLabels": labels(name)},
        "template": {"metadata": {"labels": labels(name)}, "spec": spec},
    }
    return [
        secret(metadata(name, name), secret_value),
        {"apiVersion": "v1", "kind": "Service", "metadata": metadata(name, name), "spec": service},
        {
            "apiVersion": "apps/v1",
            "kind": "StatefulSet",
            "metadata": metadata(name, name),
            "spec": workload,
        },
    ]
