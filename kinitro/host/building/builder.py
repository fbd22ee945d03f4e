"""Builds an image from files in memory, lending it the host's package settings."""

import json
import re
import secrets
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field

import docker

from kinitro.errors import KinitroError
from kinitro.host.building.engine import explained
from kinitro.host.building.packages import (
    LENT_FOLDER,
    lent_files,
    proxy_build_args,
    with_index_hint,
)
from kinitro.host.families.staging import File, Files, archive
from kinitro.host.logs import with_tail
from kinitro.host.settings import Settings

_FROM = re.compile(r"^[ \t]*FROM[ \t].*\n", re.IGNORECASE | re.MULTILINE)
_NO_BASE_IMAGE = re.compile(r"pull access denied|manifest .*(unknown|not found)|Get \"?https?://")


@dataclass(frozen=True)
class BuildOptions:
    build_args: Mapping[str, str] = field(default_factory=dict)
    no_cache: bool = False
    on_log: Callable[[str], None] | None = None
    variables: Mapping[str, str] = field(default_factory=dict)
    """Set in the stages that get the package settings, and kept out of the image like those."""


def build(
    engine: docker.DockerClient,
    files: Files,
    tag: str,
    options: BuildOptions,
    labels: Mapping[str, str] | None = None,
    lend_to_last: bool = False,
) -> None:
    """Every stage but the last is lent the settings, so the image keeps none of them.

    With `lend_to_last` it does keep them, and is fit only to be a stage of another build.
    """
    settings = Settings()
    base = {"BASE_IMAGE": settings.base_image} if settings.base_image else {}
    log: list[str] = []
    with explained(f"build {tag}"), _lent_image(engine, options.variables) as lent:
        dockerfile = files["Dockerfile"].content.decode("utf-8-sig").replace("\r\n", "\n")
        context = {**files, "Dockerfile": File(_lend(dockerfile, lent, lend_to_last).encode())}
        if lent:
            # Makes the engine drop the rewritten file, whose text differs each time, before COPY.
            context[".dockerignore"] = File(b"Dockerfile\n.dockerignore\n")
        with archive(context) as tar:
            for event in engine.api.build(
                fileobj=tar,
                custom_context=True,
                tag=tag,
                labels=dict(labels or {}),
                buildargs=proxy_build_args() | base | dict(options.build_args),
                nocache=options.no_cache,
                network_mode=settings.build_network,
                rm=True,
                forcerm=True,
                decode=True,
            ):
                if "error" in event:
                    problem = with_tail(_explain(tag, event["error"]), "".join(log))
                    raise KinitroError(with_index_hint(problem))
                log.append(event.get("stream", ""))
                if options.on_log:
                    options.on_log(log[-1])


def publish(
    engine: docker.DockerClient, built: str, tag: str | None, registry: str | None, push: bool
) -> str:
    """Name an image as asked, and give that name: by digest, if it was pushed."""
    reference = in_registry(registry, tag or built) if registry else tag or built
    add_tag(engine, built, reference)
    return _push(engine, reference) if push else reference


def in_registry(registry: str, name: str) -> str:
    return f"{registry.removeprefix('https://').strip('/')}/{name}"


def _push(engine: docker.DockerClient, reference: str) -> str:
    repository, tag = docker.utils.parse_repository_tag(reference)
    pushed = None
    with explained(f"push {reference}"):
        for event in engine.api.push(repository, tag or "latest", stream=True, decode=True):
            if "error" in event:
                raise KinitroError(
                    f"could not push {reference}: {event['error']}. "
                    "Check the registry's address, and `docker login`"
                )
            found = re.search(r"digest: (sha256:\w+)", event.get("status", ""))
            pushed = found[1] if found else pushed
    if pushed is None:
        raise KinitroError(f"the registry gave no digest for {reference}")
    return f"{repository}@{pushed}"


def add_tag(engine: docker.DockerClient, image: str, reference: str) -> None:
    with explained(f"tag the image as {reference}"):
        engine.api.tag(image, *docker.utils.parse_repository_tag(reference))


def _explain(tag: str, error: str) -> str:
    if _NO_BASE_IMAGE.search(error) and "returned a non-zero code" not in error:
        return (
            f"could not get the base image of {tag}: {error}. With no registry in reach, set "
            "KINITRO_BASE_IMAGE to an image here that has Python 3.11 (in a clone, "
            "`make base-image` makes one), or use --runtime process"
        )
    status = re.search(r"returned a non-zero code: \d+", error)
    return f"the build of {tag} failed: {f'a step {status[0]}' if status else error}"


@contextmanager
def _lent_image(engine: docker.DockerClient, variables: Mapping[str, str]) -> Iterator[str | None]:
    """The settings as a passing image: in the context, a `COPY .` would pick them up."""
    if not (files := lent_files(variables)):
        yield None
        return
    repository, tag = "kinitro-build-settings", secrets.token_hex(8)
    with archive(files) as tar:
        engine.api.import_image_from_data(tar.read(), repository, tag)
    try:
        yield f"{repository}:{tag}"
    finally:
        engine.api.remove_image(f"{repository}:{tag}")


def _lend(dockerfile: str, lent: str | None, to_last: bool) -> str:
    earlier_stages = len(_FROM.findall(dockerfile)) - (not to_last)
    if lent is None or earlier_stages < 1:
        return dockerfile
    shell = ["/bin/sh", "-c", f'[ ! -d {LENT_FOLDER} ] || . {LENT_FOLDER}/settings; eval "$0"']
    loan = f"COPY --from={lent} / {LENT_FOLDER}/\nSHELL {json.dumps(shell)}\n"
    return _FROM.sub(lambda line: line[0] + loan, dockerfile, count=earlier_stages)
