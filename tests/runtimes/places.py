"""Each runtime as the shared suite sees it: how to ask for it, and how to see its workers."""

import os
from collections.abc import Callable
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import psutil

from kinitro import RuntimeOptions
from kinitro.host.runtimes.janitor import OWNER_LABEL
from tests.support.commands import alive, served


@dataclass
class Place:
    options: RuntimeOptions
    workers: Callable[[], list]
    """Whatever it is holding for a run at this moment."""
    kill: Callable[[object], None]
    reaches_loopback: bool = True
    owns_workers: bool = True

    @property
    def flags(self):
        flags = ["--runtime", self.options.name]
        for name, flag in RuntimeOptions.FLAGS.items():
            value = getattr(self.options, name) or []
            for each in value if isinstance(value, list) else [value]:
                flags += [flag, each]
        return flags


def process_place(request):
    seen = set()  # Those of a killed host are no longer our descendants.

    def workers():
        for child in alive(psutil.Process(os.getpid()).children(recursive=True)):
            try:
                ours = "roamer-" in child.cwd() and "--lifeline" in child.cmdline()
                if ours and child.pid == os.getsid(child.pid):
                    seen.add(child)
            except (psutil.Error, ProcessLookupError):
                continue
        return alive(seen)

    return Place(RuntimeOptions("process"), workers, psutil.Process.kill)


def containers_place(request, options):
    engine, image = map(request.getfixturevalue, ("docker_engine", "image"))
    return Place(
        options,
        lambda: engine.api.containers(all=True, filters={"ancestor": image, "label": OWNER_LABEL}),
        lambda container: engine.api.kill(container["Id"]),
    )


def docker_place(request):
    return containers_place(request, RuntimeOptions("docker"))


def ssh_place(request):
    hosts = request.getfixturevalue("sshd").hosts
    return containers_place(request, RuntimeOptions("ssh", hosts=hosts))


def basilica_place(request):
    service, pushed = map(request.getfixturevalue, ("basilica", "pushed"))
    options = RuntimeOptions("basilica", image=pushed)
    return Place(options, lambda: list(service.live), service.remove, reaches_loopback=False)


def kubernetes_place(request):
    cluster, image = map(request.getfixturevalue, ("cluster", "image"))
    return Place(
        RuntimeOptions("kubernetes", image=image, ttl=15),
        lambda: cluster.items("pods"),
        lambda pod: cluster.kubectl("delete", "pod", pod["metadata"]["name"], "--now"),
        reaches_loopback=False,
    )


@contextmanager
def place_named(name, request):
    if name != "url":
        yield globals()[f"{name}_place"](request)
        return
    with ExitStack() as stack:
        workers = [stack.enter_context(served("roamer", "--slots", 1)) for _ in range(2)]
        options = RuntimeOptions("url", urls=[worker.url for worker in workers])
        yield Place(
            options, lambda: workers, lambda each: each.process.terminate(), owns_workers=False
        )
