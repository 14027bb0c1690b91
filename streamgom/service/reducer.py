"""The reducer role: shuffle partitions in, results to the sinks, state to the checkpoint topic."""

import asyncio
import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import timedelta

from streamgom.consumers.chunks import Segmenter
from streamgom.errors import ConfigError, StateError, UnavailableError
from streamgom.kafka.fetch import DeletedError
from streamgom.kafka.groups import Commit
from streamgom.kafka.writer import Message
from streamgom.merge.history_entries import HistoryEntry
from streamgom.merge.reducer.effects import Effects, Overtaken, Put
from streamgom.merge.reducer.progress import ReducerProgress
from streamgom.merge.reducer.reducer import Reducer
from streamgom.model.advice import start_afresh
from streamgom.model.erasures import Erasures
from streamgom.model.events import BEFORE_ALL
from streamgom.service import metrics
from streamgom.service.checkpoints import Checkpoints
from streamgom.service.clock_problems import report_overtaken
from streamgom.service.delivery import Delivery
from streamgom.service.group_client import Assignment, Batch, GroupClient
from streamgom.service.overtaken import dead_letters_of
from streamgom.service.pipeline import Pipeline
from streamgom.service.seeding import setup_for
from streamgom.service.worker import Context, Worker, bundles
from streamgom.shuffle import wire
from streamgom.sink.stores import Stores

log = logging.getLogger(__name__)

#: A reducer works this many times as long as its last checkpoint took, before it takes another.
_WORK_PER_CHECKPOINT = 10
_LONGEST_CHECKPOINT_DELAY_SECONDS = 60
#: How often open results are brought up to date.
_OPEN_RESULTS_SECONDS = 2
#: How long a reducer may put off making results that would only wait for a file.
_LONGEST_PUT_OFF = timedelta(seconds=2)


@dataclass
class _Shard:
    """One shuffle partition."""

    reducer: Reducer
    checkpoints: Checkpoints
    #: How it stood at the committed checkpoint.
    saved: ReducerProgress
    checkpoint_at: float
    committed: Commit | None = None
    #: Decisions on their way through the shuffle topic, with their offsets there.
    logged: dict[wire.ShuffleRecord, int] = field(default_factory=dict)
    #: What the history must have before the next checkpoint.
    history: list[HistoryEntry] = field(default_factory=list)
    #: Its offset at the last survey.
    surveyed: int = -1


class ReducerWorker(Worker):
    role = "reducer"

    def __init__(
        self, context: Context, pipeline: Pipeline, client: GroupClient, stores: Stores
    ) -> None:
        super().__init__(context, pipeline, client)
        self._stores, self._delivery = stores, Delivery(context, stores)
        self._shards: dict[int, _Shard] = {}
        #: When open results are next brought up to date.
        self._show_at = 0.0
        self._put_off = min(_LONGEST_PUT_OFF, context.config.sink.file_age / 20)
        self._catch_up_at = 0.0
        #: When it next looks whether the checkpoints are still there.
        self._look_at = 0.0
        self._setup = setup_for(context, pipeline, stores)
        self._segmenter = Segmenter(context.config, context.job)

    async def _adopt(self, assignment: Assignment) -> None:
        for number in self._shards.keys() - assignment.partitions:
            del self._shards[number]
            metrics.forget_reducer(number)
        await asyncio.gather(
            *(self._take_over(assignment, n) for n in sorted(assignment.partitions))
        )

    async def _take_over(self, assignment: Assignment, number: int) -> None:
        commit = await self._commit_of(number)
        try:
            if commit is None:
                await self._begin(assignment, number)
            else:
                await self._resume(number, commit)
        except StateError:
            # A newer owner deletes what this one was about to read, but commits first.
            if await self._commit_of(number) == commit:
                raise
            await self._take_over(assignment, number)

    async def _begin(self, assignment: Assignment, number: int) -> None:
        """The first checkpoint fixes the first store and file limits before anything is written."""
        self._shards.pop(number, None)
        await self._require(number, 0, f"the group {self._topics.reducer_group} lost its offsets")
        reducer = Reducer(replace(self._setup, erasures=await self._delivery.erasures()), number)
        checkpoints = Checkpoints(self._context, self._client, number)
        saved = await self._store(reducer, checkpoints)
        shard = _Shard(reducer, checkpoints, saved, self._next_checkpoint(0))
        if await self._commit(assignment, {number: shard}):
            self._shards[number] = shard

    async def _resume(self, number: int, commit: Commit) -> None:
        progress = ReducerProgress.from_metadata(commit.metadata)
        self._pipeline.check_token(progress.pipeline, "reducers")
        kept = self._shards.pop(number, None)
        kept = kept if kept and kept.saved.head == progress.head else None
        offset = kept.reducer.offset if kept else commit.offset
        await self._require(number, offset, "Kafka lost records, or another tool deleted them")
        self._shards[number] = kept or await self._restore(number, progress)

    async def _restore(self, number: int, committed: ReducerProgress) -> _Shard:
        began, checkpoints = self._now(), Checkpoints(self._context, self._client, number)
        checkpoint = await checkpoints.load(committed.head)
        setup = replace(self._setup, routing=self._stores.restore(checkpoint.fields["placement"]))
        reducer = await self._context.compute(Reducer.restore, setup, number, checkpoint)
        checkpoint.drop_state()
        stored = sum(outbox["rows"] for outbox in checkpoint.fields["outboxes"].values())
        if dropped := stored - sum(outbox.rows for outbox in reducer.outboxes.values()):
            log.warning(f"dropped {dropped:,} rows that waited for a folder no longer in sink.to")
        fields = {"open_keys": reducer.merger.open_keys, "seconds": round(self._now() - began, 3)}
        log.info("restored", extra={"reducer": number, "offset": reducer.offset, **fields})
        saved = ReducerProgress.of(reducer, committed.pipeline, committed.head)
        return _Shard(reducer, checkpoints, saved, self._next_checkpoint(0))

    async def _require(self, number: int, offset: int, cause: str) -> None:
        start = (await self._retry(self._client.starts))[number]
        end = (await self._retry(self._client.ends))[number]
        if not start <= offset <= end:
            raise StateError(
                f"reducer {number} must go on from offset {offset}, but its partition of "
                f"{self._topics.shuffle} has {start} to {end}: {cause}. To recover its open "
                f"results, {start_afresh(self._config)}"
            )

    async def _commit_of(self, number: int) -> Commit | None:
        return (await self._retry(lambda: self._client.commits([number]))).get(number)

    def _positions(self) -> dict[int, int]:
        return {number: shard.reducer.offset for number, shard in self._shards.items()}

    async def _process(self, batches: dict[int, Batch]) -> None:
        puts = await asyncio.gather(*map(self._reduce, bundles(batches)))
        await self._delivery.put_together([put for some in puts for put in some])

    async def _reduce(self, batches: Mapping[int, Batch]) -> list[Put]:
        """Deliver their files and dead letters, and give back their other puts."""
        shards = [self._shards[number] for number in batches]
        effects = await self._context.compute(
            lambda: [s.reducer.read(_records_of(batches[s.reducer.number])) for s in shards]
        )
        return [
            put for pair in zip(shards, effects, strict=True) for put in await self._deliver(*pair)
        ]

    async def _catch_up(self, shards: Sequence[_Shard]) -> None:
        if behind := [shard for shard in shards if not shard.reducer.caught_up]:
            effects = await self._context.compute(lambda: [s.reducer.catch_up() for s in behind])
            for pair in zip(behind, effects, strict=True):
                await self._delivery.put_together(await self._deliver(*pair))

    async def _deliver(self, shard: _Shard, effects: Effects) -> list[Put]:
        reducer = shard.reducer
        shard.history += effects.history
        await self._delivery.keep(reducer.number, shard.history, at_once=False)
        for overtaken in effects.overtaken:
            await self._send_overtaken(overtaken)
        if effects.overtaken:
            report_overtaken(self._config, reducer.watermarks.watermark, self._context.wall_clock())
        return await self._delivery.put_files(effects.puts)

    async def _send_overtaken(self, late: Overtaken) -> None:
        offsets = range(int(late.offsets.min()), int(late.offsets.max()) + 1)
        try:
            records = await self._records(self._topics.input, late.partition, offsets)
        except DeletedError:
            records = {}
        await self._send_dead_letters(dead_letters_of(late, records, self._segmenter))
        metrics.BEHIND_WATERMARK.inc(len(late.offsets))

    async def _survey(self, assignment: Assignment) -> list[int]:
        ends, shards = await self._retry(self._client.ends), list(self._shards.values())
        if due := self._now() >= self._catch_up_at:
            self._catch_up_at = self._now() + self._put_off.total_seconds()
        await self._catch_up([s for s in shards if due or s.reducer.offset == s.surveyed])
        erasures = await self._delivery.erasures()
        for shard in shards:
            shard.surveyed = shard.reducer.offset
            await self._log_decisions(shard, erasures)
            _gauge(shard, ends[shard.reducer.number])
        if self._config.sink.open_results and self._now() >= self._show_at:
            await asyncio.gather(*(self._show_open(shard.reducer) for shard in shards))
            self._show_at = self._now() + _OPEN_RESULTS_SECONDS
        await self._checkpoint(assignment, [s for s in shards if self._now() >= s.checkpoint_at])
        await self._commit(
            assignment, {n: s for n, s in self._shards.items() if s.reducer.caught_up}
        )
        return ends

    async def _drain(self, assignment: Assignment) -> None:
        self._look_at = 0.0
        await self._checkpoint(assignment, list(self._shards.values()))

    async def _log_decisions(self, shard: _Shard, erasures: Erasures) -> None:
        """What the clock prompts takes effect only when it is read back from the shuffle topic."""
        reducer, setup, now = shard.reducer, self._setup, self._context.wall_clock()
        age = self._config.sink.file_age - self._put_off
        wanted: list[wire.ShuffleRecord] = [
            *reducer.rolls_due(now, age, setup.file_rows, setup.file_bytes)
        ]
        if self._config.sink.choose:
            change = await asyncio.to_thread(self._stores.review, reducer.routing, now)
            wanted += [wire.Switch(change)] if change else []
        if erased := erasures - reducer.intake.erasures:
            wanted += [wire.Erase(part.to_bytes()) for part in erased.records()]
        shard.logged = {m: offset for m, offset in shard.logged.items() if offset >= reducer.offset}
        new = [message for message in wanted if message not in shard.logged]
        records = [Message(reducer.number, wire.encode(message)) for message in new]
        shard.logged |= zip(new, await self._send(self._topics.shuffle, records), strict=True)

    async def _show_open(self, reducer: Reducer) -> None:
        for sink, rows in (await self._context.compute(reducer.open_results)).items():
            await self._delivery.put_open(sink, rows)

    async def _checkpoint(self, assignment: Assignment, shards: list[_Shard]) -> None:
        if not (shards := await self._unsaved(shards)):
            return
        # 1. The sinks have all that came of the records so far.
        await self._catch_up(shards)
        await asyncio.gather(
            *(self._delivery.keep(s.reducer.number, s.history, at_once=True) for s in shards)
        )
        # 2. Store the state.
        began = self._now()
        saved = await asyncio.gather(*(self._store(s.reducer, s.checkpoints) for s in shards))
        checkpoint_at = self._next_checkpoint(self._now() - began)
        for shard in shards:
            shard.checkpoint_at = checkpoint_at
        # 3. Commit the offset together with the checkpoint's place.
        moved = {
            shard.reducer.number: replace(shard, saved=progress)
            for shard, progress in zip(shards, saved, strict=True)
        }
        if await self._commit(assignment, moved):
            self._shards |= moved
            # 4. Delete what no owner will read again.
            await self._trim(moved)

    async def _unsaved(self, shards: list[_Shard]) -> list[_Shard]:
        """Those that have read on, or all if their checkpoints are gone."""
        moved = [shard for shard in shards if shard.reducer.offset > shard.saved.position]
        if shards and self._now() >= self._look_at:
            topic_id = await self._retry(lambda: self._client.topic_id(self._topics.checkpoints))
            if any(shard.checkpoints.is_lost(topic_id) for shard in shards):
                return shards
            self._look_at = self._next_checkpoint(0)
        return moved

    async def _store(self, reducer: Reducer, checkpoints: Checkpoints) -> ReducerProgress:
        with metrics.CHECKPOINT_SECONDS.time():
            head = await checkpoints.store(reducer)
        return ReducerProgress.of(reducer, self._pipeline.token, head)

    def _next_checkpoint(self, took: float) -> float:
        spared = min(_WORK_PER_CHECKPOINT * took, _LONGEST_CHECKPOINT_DELAY_SECONDS)
        return self._now() + max(self._config.service.checkpoint.total_seconds(), spared)

    async def _commit(self, assignment: Assignment, shards: dict[int, _Shard]) -> bool:
        commits = {}
        for number, shard in shards.items():
            commit = Commit(shard.saved.position, shard.saved.updated(shard.reducer).to_metadata())
            if commit != shard.committed:
                commits[number] = commit
        if not await self._commit_as(assignment, commits):
            return False
        for number, commit in commits.items():
            shards[number].committed = commit
        return True

    async def _trim(self, shards: dict[int, _Shard]) -> None:
        needed = {n: at for shard in shards.values() for n, at in shard.checkpoints.needed.items()}
        read = {number: shard.saved.position for number, shard in shards.items()}
        try:
            await self._client.trim(self._topics.shuffle, read)
            await self._client.trim(self._topics.checkpoints, needed)
        except (UnavailableError, ConfigError) as error:
            log.warning(f"{error}; the topic grows until a later checkpoint can trim it")


def _records_of(batch: Batch) -> Iterator[tuple[int, memoryview]]:
    for _, records, _ in batch.ranges():
        data = memoryview(records.data)
        places = (column.tolist() for column in (records.positions, records.starts, records.ends))
        for offset, start, end in zip(*places, strict=True):
            yield offset, data[start:end]


def _gauge(shard: _Shard, end: int) -> None:
    reducer, number = shard.reducer, shard.reducer.number
    metrics.SHUFFLE_LAG.labels(number).set(max(0, end - reducer.offset))
    metrics.OPEN_KEYS.labels(number).set(reducer.merger.open_keys)
    metrics.PENDING_EVENTS.labels(number).set(reducer.pending_events)
    metrics.STATE_BYTES.labels(number).set(reducer.nbytes)
    metrics.CHECKPOINT_BYTES.labels(number).set(shard.checkpoints.latest_bytes)
    if reducer.watermarks.watermark != BEFORE_ALL:
        metrics.WATERMARK.labels(number).set(reducer.watermarks.watermark / 1e6)
