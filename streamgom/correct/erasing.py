"""`erase`: forget some keys, in every store and in a running service."""

import os
import re
import time
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from streamgom.changes.erased import NOTICE_SECONDS, record_erasure
from streamgom.changes.history import History
from streamgom.changes.owed import ResultsTopics
from streamgom.config import Config, parse_config
from streamgom.config.input import SECRET_VARIABLE, InputSettings
from streamgom.correct.erasures_topic import announce
from streamgom.correct.shared import Corrected, all_metadata, has_kafka, locked, wait_for
from streamgom.embedded.incremental_state import erase_from_state
from streamgom.errors import ConfigError, UnavailableError
from streamgom.formats.finishing import HASH_BYTES, hashed
from streamgom.jobs import build_job
from streamgom.kafka.topics import Topics
from streamgom.model.arrays import as_numpy, strings
from streamgom.model.erasures import Erasures
from streamgom.queries.reading import Source, config_of, description_of, open_source
from streamgom.service.field_types import with_field_types
from streamgom.sink.base import Description
from streamgom.sink.corrector import NO_RESULTS, Corrector, Erased
from streamgom.sink.pipelines import has_pipelines
from streamgom.sink.selection import Selection

MOST_KEYS = 1_000_000
_A_HASH = re.compile(f"[0-9a-f]{{{2 * HASH_BYTES}}}")


def erase(
    source: Source | Mapping[str, Any], keys: str | Iterable[str], *, dry_run: bool = False
) -> Corrected:
    """Remove all that is stored about these keys, as `streamgom erase` does.

    `source` is a config or an address. Where keys are hashed, give them in the clear or hashed.
    """
    given = _checked([keys] if isinstance(keys, str) else keys)
    place = parse_config(source) if isinstance(source, Mapping) else config_of(source) or source
    if isinstance(place, Config) and has_kafka(place):
        place = wait_for(with_field_types(place))
    config = place if isinstance(place, Config) else None
    job = build_job(config) if config else None
    description = Description.of(job, config.input) if config and job else _stored_at(place)
    if description.job == "flows" and job is None:  # its events have other keys than its results
        job = build_job(parse_config({"job": {"kind": "flows"}}))
    spellings = _as_stored(given, description, config.input if config else None)
    stored_keys = list(dict.fromkeys(name for names in spellings.values() for name in names))

    with locked(place, job, create=not dry_run) as correctors:
        now, warnings = time.time_ns() // 1000, list[str]()
        topics = ResultsTopics(correctors, description.schema)
        if not dry_run:
            topics.catch_up()
            erasures = record_erasure(all_metadata(correctors), strings(stored_keys), now)
            now = erasures.latest
            warnings += _notify_the_service(config, correctors, stored_keys, erasures)
            # The store is the only witness of what a topic holds, so it is emptied second.
            topics.withdraw(stored_keys, now)
            for metadata in all_metadata(correctors):
                erase_from_state(metadata, erasures, job)
                for history in History.all_in(metadata, job):
                    history.erase(erasures)
        mentions = {*given, *stored_keys}
        erased = [(each, each.erase(stored_keys, mentions, dry_run, now)) for each in correctors]

    results = [found.results for each, found in erased if not each.holds_events]
    removed = pa.concat_tables([NO_RESULTS, *results])
    warnings += _about_the_keys(spellings, removed, now)
    warnings.append(_out_of_reach(config, erased, topics.leader))
    return Corrected(0, 0, len(pc.unique(removed["id"])), 0, tuple(warnings))


def _checked(keys: Iterable[str]) -> list[str]:
    given = list(dict.fromkeys(map(str, islice(keys, MOST_KEYS + 1))))
    if not given or "" in given:
        raise ConfigError("name a key to erase, as `streamgom query` shows it; none is empty")
    if len(given) > MOST_KEYS:
        raise ConfigError(f"that is more than {MOST_KEYS:,} keys; erase them in several parts")
    return [Selection.of(key=key).key or key for key in given]


def _stored_at(address: Source) -> Description:
    with open_source(address, Selection()) as stores:
        return description_of(stores)


def _as_stored(
    keys: list[str], description: Description, settings: InputSettings | None
) -> dict[str, list[str]]:
    """For each key, what results may call it. One that looks like a hash may be a hash or a key."""
    if "hash_keys" not in description.input:
        return {key: [key] for key in keys}
    spellings = {key: [key.lower()] if _A_HASH.fullmatch(key.lower()) else [] for key in keys}
    if settings is None:
        if all(spellings.values()) and SECRET_VARIABLE not in os.environ:
            return spellings
        settings = InputSettings(hash_keys=True)
    secret = settings.key_secret()
    if not secret or settings.identity()["hash_keys"] != description.input["hash_keys"]:
        raise ConfigError(
            f"the stored keys were hashed with another secret than ${SECRET_VARIABLE}; set it to "
            "the right one, or name the config"
        )
    hashes = hashed(strings(keys), secret).to_pylist()
    return {key: [*spellings[key], name] for key, name in zip(keys, hashes, strict=True)}


def _notify_the_service(
    config: Config | None, correctors: Sequence[Corrector], keys: list[str], erasures: Erasures
) -> list[str]:
    """Once it returns, no worker stores anything more about the keys. Gives warnings."""
    noticed_at, warnings = time.monotonic() + 2 * NOTICE_SECONDS, []
    if config and has_kafka(config):
        assert erasures.secret
        try:
            wait_for(announce(config, Erasures.of(strings(keys), erasures.latest, erasures.secret)))
        except UnavailableError as error:
            warnings.append(
                f"{error}. The service drops the keys when it next runs; but erase them again "
                "before a rebuild into a new destination"
            )
    if any(map(has_pipelines, all_metadata(correctors))):
        time.sleep(max(0, noticed_at - time.monotonic()))
    return warnings


def _about_the_keys(spellings: Mapping[str, list[str]], removed: pa.Table, now: int) -> list[str]:
    warnings, found = [], set(pc.unique(removed["key"]).to_pylist())
    if unknown := [key for key, names in spellings.items() if found.isdisjoint(names)]:
        others = f" and {len(unknown) - 1:,} more" if len(unknown) > 1 else ""
        warnings.append(
            f"no stored result has the key {unknown[0][:100]!r}{others}. If that is not expected, "
            "compare it with the keys that `streamgom query` shows"
        )
    if any((as_numpy(starts) > now).any() for starts in removed["start"].chunks):
        warnings.append(
            "some results are stamped later than now, so their events count as later ones, and a "
            "rebuild could bring them back; erase the keys again once that time has passed"
        )
    return warnings


def _out_of_reach(
    config: Config | None, erased: Sequence[tuple[Corrector, Erased]], leader: Corrector | None
) -> str:
    places = ["the input files", "exports and backups"]
    if config and has_kafka(config):
        topics = Topics.of(config)
        places.insert(0, f"the topics {topics.input} and {topics.dead_letters}")
        places.append("the service's shuffle and checkpoint topics, until it has trimmed them")
        places.append("the consumers' commits, while a key is among a partition's five busiest")
    elif config is None:
        places.append("other destinations and the Kafka topics of the config that wrote here")
    for corrector, found in erased:
        places += found.unreached
        if not corrector.readable:
            places.append(_left_in_topic(corrector, leader))
        elif corrector.address.kind == "cassandra":
            places.append(f"the data files of {corrector.address}, until Cassandra compacts them")
    return f"erase cannot reach {'; '.join(places)}"


def _left_in_topic(topic: Corrector, leader: Corrector | None) -> str:
    """A topic gets each result at once, and is sent a null for those that the `leader` has."""
    if leader is None or not leader.readable:
        return f"the records in {topic.address}, which get no null, as no store tells their ids"
    left = f"earlier records in {topic.address}, though a null follows each stored result"
    if leader.address.kind == "cassandra":
        return left
    return f"{left} (but none that a service still held back for a file, by sink.file_age)"
