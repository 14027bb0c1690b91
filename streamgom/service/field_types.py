"""A job's columns are fixed before any record is read, so a schema's types go into the config.

A pipeline keeps those that it began with. No later schema can make its workers disagree.
"""

import asyncio

from streamgom.config import Config
from streamgom.formats.wanted import Wanted
from streamgom.jobs import build_job
from streamgom.kafka.clients import open_admin
from streamgom.kafka.topics import Topics
from streamgom.service.pipeline import read_pipeline


async def with_field_types(config: Config, *, afresh: bool = False) -> Config:
    """`afresh` is for a new state, whose job may read fields that the old one did not."""
    settings = config.input
    if not (settings.registry or settings.schema_file):
        return config
    from streamgom.formats.records.types import schema_types, untyped_fields

    wanted = Wanted(settings, build_job(config).fields)
    if not (untyped := untyped_fields(wanted)):
        return config
    async with open_admin(config.kafka) as admin:
        pipeline = await read_pipeline(admin, config)
    fixed = pipeline.fixed if pipeline else {}
    types = {name: kind for name, kind in fixed.get("input.types", {}).items() if name in untyped}
    if afresh or not fixed:
        types = await asyncio.to_thread(schema_types, wanted, Topics.of(config).input) | types
    typed = settings.model_copy(update={"types": types | settings.types})
    return config.model_copy(update={"input": typed})
