"""Workers and policies that outlast the command that starts them."""

import asyncio
import re
import secrets
from collections.abc import Mapping, Sequence
from contextlib import aclosing
from dataclasses import dataclass, replace
from pathlib import Path

import platformdirs
import yaml

from kinitro.errors import KinitroError, UsageError, nearest
from kinitro.host.building.registry import Reference, look_up
from kinitro.host.client import WorkerClient
from kinitro.host.concurrency import in_background, together
from kinitro.host.families.catalog import Family
from kinitro.host.runtimes.base import RuntimeOptions, worker_variables
from kinitro.host.runtimes.basilica.account import Account, Deployment, Listed, Order
from kinitro.host.runtimes.hosted import PORT, Size
from kinitro.host.runtimes.kubernetes import manifests
from kinitro.host.runtimes.published import published
from kinitro.host.workers.worker import Worker

PREFIX = "kinitro-"
_LONGEST_NAME = 40
_ANSWER_SECONDS = 120.0


@dataclass(frozen=True)
class Standing(Listed):
    secret_url: str | None = None
    """For `--runtime url`. Only the machine that made a worker knows it."""


async def create_workers(
    family: Family, options: RuntimeOptions, workers: int, slots: int, name: str | None
) -> list[Deployment]:
    """All of them, each answering, or none. They last for `options.ttl`, or until deleted."""
    account = Account()
    group = await _free_name(account, name, family.name)
    image = await in_background(published, family, options, True)
    account.require_in_reach(image.reference)
    size = Size.of(image.facts.metadata.resources, slots, options.gpus)
    orders = []
    for index in range(workers):
        secret, variables = worker_variables(slots)
        orders.append(
            Order(f"{group}-{index}", image.reference, size, variables, options.ttl, secret)
        )
    for order in orders:
        _secret_file(order.name).touch(mode=0o600)
        _secret_file(order.name).write_text(order.secret)
    return await _start(account, orders)


async def deploy_policy(
    account: Account,
    image: str,
    name: str | None,
    size: Size,
    variables: Mapping[str, str],
    ttl: int | None,
) -> Deployment:
    account.require_in_reach(image)
    pushed = await in_background(look_up, Reference(image), True)
    order = Order(await _free_name(account, name, "policy"), pushed.reference, size, variables, ttl)
    [deployment] = await _start(account, [order])
    return deployment


async def standing(account: Account) -> list[Standing]:
    """Those that kinitro made, runs under way included."""
    found = []
    for each in sorted(await account.listing(), key=lambda each: each.name):
        if re.fullmatch(f"{PREFIX}[a-z0-9-]+", each.name):
            file = _secret_file(each.name)
            url = f"{each.url.rstrip('/')}/{file.read_text()}" if file.exists() else None
            found.append(Standing(**vars(each), secret_url=url))
    return found


def chosen(known: Sequence[Standing], name: str) -> list[Standing]:
    """By id, by name, or by the name of a group of workers."""
    full = re.escape(PREFIX + name.removeprefix(PREFIX))
    found = [each for each in known if each.id == name or re.fullmatch(full, each.name)]
    if found := found or [each for each in known if re.fullmatch(rf"{full}-\d+", each.name)]:
        return found
    raise UsageError(f"no deployment {name!r}. {nearest(name, [each.name for each in known])}")


async def delete(account: Account, deployment: Listed) -> None:
    await account.delete(deployment.id)
    _secret_file(deployment.name).unlink(missing_ok=True)


def manifest(
    family: Family, options: RuntimeOptions, workers: int, slots: int, name: str | None
) -> str:
    """YAML for long-lived workers in Kubernetes. It holds a fresh secret."""
    group = _full_name(name or _slug(family.name))
    image = published(family, replace(options, name="kubernetes"), public=False)
    size = Size.of(image.facts.metadata.resources, slots, options.gpus)
    secret, _ = worker_variables(slots)
    spec = manifests.pod_spec(image.reference, size, slots, group)
    objects = manifests.standing(group, spec, workers, secret)
    if options.namespace:
        for each in objects:
            each["metadata"]["namespace"] = manifests.checked_name("--namespace", options.namespace)
    heading = (
        f"# In its namespace, worker N (0 to {workers - 1}) is at\n"
        f"#   http://{group}-N.{group}:{PORT}/SECRET\n"
        "# SECRET is the value below, so keep this file as you would a password.\n"
    )
    return heading + yaml.safe_dump_all(objects, sort_keys=False)


async def _start(account: Account, orders: Sequence[Order]) -> list[Deployment]:
    started = []

    async def start(order: Order) -> None:
        deployment = await account.create(order)
        await deployment.placed()
        async with aclosing(WorkerClient(deployment.url)) as client:
            await Worker.when_ready(order.name, deployment, client, _ANSWER_SECONDS)
        started.append(deployment)

    try:
        await together(map(start, orders))
    except (Exception, asyncio.CancelledError):
        names = {order.name for order in orders}
        try:
            await account.sweep(names.__contains__)
        except KinitroError as error:
            raise KinitroError(
                f"{error}. Some may cost money still: `kinitro deploy list`"
            ) from None
        for name in names:
            _secret_file(name).unlink(missing_ok=True)
        raise
    return sorted(started, key=lambda deployment: orders.index(deployment.order))


async def _free_name(account: Account, asked: str | None, subject: str) -> str:
    name = _full_name(asked or f"{_slug(subject)}-{secrets.token_hex(2)}x")
    # The service would answer a name in use with the old deployment, and so the old image.
    if any(re.fullmatch(rf"{name}(-\d+)?", each.name) for each in await account.listing()):
        raise UsageError(f"{name} exists; choose another --name, or `kinitro deploy delete {name}`")
    return name


def _full_name(name: str) -> str:
    return PREFIX + manifests.checked_name("--name", name.removeprefix(PREFIX), _LONGEST_NAME)


def _slug(text: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", text.lower())[:30].strip("-")


def _secret_file(name: str) -> Path:
    try:
        folder = platformdirs.user_state_path("kinitro") / "deployments"
    except RuntimeError as error:
        raise KinitroError(
            "this user has no home folder for deployments' secrets. "
            "Set XDG_STATE_HOME to a folder that it can write"
        ) from error
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder / name
