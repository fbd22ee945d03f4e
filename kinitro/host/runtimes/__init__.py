"""Runtimes: each yields worker URLs and takes the workers down again."""

import pkgutil

from kinitro.errors import UsageError, nearest
from kinitro.host.runtimes.base import Runtime, RuntimeOptions

__all__ = ["RUNTIMES", "Runtime", "RuntimeOptions", "open_runtime"]

RUNTIMES = {
    "process": "process:ProcessRuntime",
    "docker": "docker.runtime:DockerRuntime",
    "url": "url:UrlRuntime",
    "ssh": "ssh.runtime:SshRuntime",
    "kubernetes": "kubernetes.runtime:KubernetesRuntime",
    "basilica": "basilica.runtime:BasilicaRuntime",
}


def open_runtime(choice: str | RuntimeOptions) -> Runtime:
    """Each is imported on use, so that none needs another's libraries."""
    options = RuntimeOptions(choice) if isinstance(choice, str) else choice
    if options.name not in RUNTIMES:
        raise UsageError(f"unknown runtime {options.name!r}. {nearest(options.name, RUNTIMES)}")
    runtime_type: type[Runtime] = pkgutil.resolve_name(f"{__name__}.{RUNTIMES[options.name]}")
    for name, flag in RuntimeOptions.FLAGS.items():
        if getattr(options, name) and name not in runtime_type.takes:
            raise UsageError(f"{flag} has no meaning for --runtime {options.name}")
    return runtime_type(options)
