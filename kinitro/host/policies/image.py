"""Builds a policy's folder into an image."""

import re

import docker

from kinitro.errors import UsageError
from kinitro.host.building import builder
from kinitro.host.families.staging import Files, digest, read_folder
from kinitro.host.policies.project import TEMPLATE, PolicyProject, kit_files


def build_context(project: PolicyProject) -> Files:
    """The folder's files and the kit. The template's Dockerfile serves if it has none."""
    if project.file.name != "policy.py":
        raise UsageError(f"an image serves policy.py, so rename {project.file.name}")
    template = read_folder(TEMPLATE)
    defaults = {name: template[name] for name in ("Dockerfile", "requirements.txt")}
    own = read_folder(project.folder)
    return defaults | {k: v for k, v in own.items() if not k.startswith("kinitro/")} | kit_files()


def build_image(
    project: PolicyProject, engine: docker.DockerClient, options: builder.BuildOptions
) -> str:
    """Gives its tag, which follows from the content."""
    context = build_context(project)
    name = re.sub(r"[^a-z0-9]+", "-", project.folder.resolve().name.lower()).strip("-")
    tag = f"kinitro-policy/{name or 'policy'}:{digest(context)[:16]}"
    builder.build(engine, context, tag, options)
    return tag
