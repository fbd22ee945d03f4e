"""A family's image: tagged by content, so that a stale one is never run."""

import logging
import re

import docker
from docker.errors import ImageNotFound
from filelock import FileLock

from kinitro.host.building.builder import BuildOptions, add_tag, build
from kinitro.host.building.engine import explained
from kinitro.host.building.wrapping import build_wrapped, needs_wrapping
from kinitro.host.families.catalog import Family
from kinitro.host.families.staging import Context, digest, stage
from kinitro.host.settings import Settings

log = logging.getLogger("kinitro")
FAMILY_LABEL = "kinitro.family"


def repository(family: str) -> str:
    return f"kinitro/{re.sub(r'[^a-z0-9]+', '-', family.lower()).strip('-')}"


def content_tag(context: Context) -> str:
    return f"{repository(context.facts.family)}:{context.facts.digest[:16]}"


def build_family(engine: docker.DockerClient, context: Context, options: BuildOptions) -> str:
    """Build, and give the content tag. `latest` follows it."""
    tag = content_tag(context)
    labels = {FAMILY_LABEL: context.facts.model_dump_json()}
    # Builds that would install the same packages take turns, so the later finds them cached.
    packages = digest({name: context.own[name] for name in ("Dockerfile", "requirements.txt")})
    locks = Settings().cache_dir / "builds"
    locks.mkdir(parents=True, exist_ok=True)
    with FileLock(locks / f"{packages[:16]}.lock"):
        if needs_wrapping(context):
            build_wrapped(engine, context, tag, options, labels)
        else:
            build(engine, context.files, tag, options, labels)
    add_tag(engine, tag, f"{repository(context.facts.family)}:latest")
    return tag


def ensure_image(
    engine: docker.DockerClient, family: Family, options: BuildOptions
) -> docker.models.images.Image:
    """The image of the folder as it is now, built if need be; or else the published one."""
    if family.folder is None and family.image is not None:
        with explained(f"get the image {family.image}"):
            if not _exists(engine, family.image):
                log.info("Pulling %s", family.image)
                engine.images.pull(family.image)
            return engine.images.get(family.image)
    context = stage(family)
    tag = content_tag(context)
    with explained(f"look up {tag}"):
        if options.build_args or not _exists(engine, tag):
            log.info("Building %s", tag)
            build_family(engine, context, options)
        return engine.images.get(tag)


def _exists(engine: docker.DockerClient, reference: str) -> bool:
    try:
        engine.api.inspect_image(reference)
    except ImageNotFound:
        return False
    return True
