"""A family's image in a registry, where machines that we do not own can pull it."""

import logging
from contextlib import closing, suppress
from dataclasses import dataclass

from kinitro.errors import KinitroError, UsageError
from kinitro.host.building import engine
from kinitro.host.building.builder import BuildOptions, in_registry, publish
from kinitro.host.building.images import FAMILY_LABEL, content_tag, ensure_image
from kinitro.host.building.registry import NotPushed, Pushed, Reference, look_up
from kinitro.host.families.catalog import Family
from kinitro.host.families.staging import stage
from kinitro.host.runtimes.base import RuntimeOptions, require_content
from kinitro.metadata import StagedFamily

log = logging.getLogger("kinitro")


@dataclass(frozen=True)
class Published:
    reference: str
    facts: StagedFamily


def published(family: Family, options: RuntimeOptions, public: bool) -> Published:
    """With `public`, it must be one that anyone may pull."""
    named = options.image or family.image
    if options.registry and family.folder:
        pushed = _pushed_to(options.registry, family, options, public)
    elif not named:
        raise UsageError(
            f"{options.name} workers pull {family.name} from a registry: pass --registry R to "
            "push it there, or --image with the name that `kinitro env build --push` printed"
        )
    elif family.folder and not public:
        # A cluster may hold images that we cannot see. Its workers' content is checked instead.
        return Published(Reference(named).text, stage(family).facts)
    else:
        try:
            pushed = look_up(Reference(named), public)
        except NotPushed as error:
            raise NotPushed(f"{error}. Push it with `kinitro env build --push`") from None
    if FAMILY_LABEL not in pushed.labels:
        raise KinitroError(
            f"{pushed.reference} was not built by `kinitro env build`, so it would answer "
            "callers that lack its secret"
        )
    facts = StagedFamily.model_validate_json(pushed.labels[FAMILY_LABEL])
    if family.folder:
        require_content(pushed.reference, facts, stage(family).facts)
    return Published(pushed.reference, facts)


def _pushed_to(registry: str, family: Family, options: RuntimeOptions, public: bool) -> Pushed:
    tag = content_tag(stage(family))
    target = Reference(in_registry(registry, tag))
    if not options.build_args:
        with suppress(NotPushed):  # Then it is pushed below.
            return look_up(target, public)
    with closing(engine.connect()) as client:
        ensure_image(client, family, BuildOptions(options.build_args))
        log.info("Pushing %s", target.text)
        return look_up(Reference(publish(client, tag, None, registry, True)), public)
