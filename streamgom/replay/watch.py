"""Looking at the same places again and again, and opening only the files that have changed."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from streamgom.errors import InputError, StreamgomError
from streamgom.replay.catalog import Catalog, Known
from streamgom.replay.sources import Opener, Signature, Source, rotated_from, signature_of
from streamgom.replay.survey import Survey
from streamgom.sources.faults import raise_io_fault
from streamgom.sources.stored import Stored, list_files


class Watch:
    def __init__(self, patterns: Sequence[str], opener: Opener) -> None:
        self.patterns, self._opener = patterns, opener
        #: By name, the files from which there is nothing more to take while they stay as they are.
        self._settled: dict[str, Signature] = {}
        #: What the latest look found: the files that match, and those that were rotated from them.
        self._listed: dict[str, Signature] = {}
        self._beside: dict[str, Signature] = {}
        self._changed: set[str] = set()
        self._doubted: set[str] = set()
        #: The local files that matched when the last look was settled.
        self._local: dict[str, Signature] = {}
        #: The files that are being refused, and why.
        self.refused: dict[str, StreamgomError] = {}
        self._matched: set[str] | None = None

    @property
    def unmatched(self) -> list[str]:
        """The patterns that no look has found a file for. They may be mistyped."""
        return [] if self._matched is None else [p for p in self.patterns if p not in self._matched]

    def look(self, survey: Survey, entries: Mapping[int, Known], final: bool) -> None:
        """Survey what has changed. If `final`, no file is taken to be growing.

        After a `ReadError`, the next look takes up the same files.
        """
        unmatched: list[str] = []
        listed = list_files(self.patterns, on_missing=unmatched.append)
        self._matched = set(self.patterns) - set(unmatched) | (self._matched or set())
        self._listed = {file.name: signature_of(file) for file in listed}
        changed = {file.name for file in listed if self._has_changed(file)}

        def refuse(stored: Stored, error: InputError) -> None:
            if stored.name in changed:
                survey.refuse(stored, error)

        wanted = [f for f in listed if f.name in changed or (changed and self._opener.together)]
        sources = [s for s in self._opener.open(wanted, refuse) if s.stored.name in changed]
        if sources := self._rotated_away(entries) + sources:
            survey.run([replace(s, growing=s.growing and not final) for s in sources], entries)
        self._changed = changed

    def doubts(self, survey: Survey) -> bool:
        """Whether to look again, because a file's content was found bad for the first time.

        It may have been caught while it changed, and an epoch without it would make it too old.
        """
        failed = {name for name, error in survey.refused.items() if isinstance(error, InputError)}
        new, self._doubted = failed - self._doubted - self.refused.keys(), self._doubted | failed
        return bool(new)

    def settle(self, survey: Survey) -> None:
        """The latest look's findings are in the ledger. Leaves only new refusals in the survey."""
        found, waiting = self._beside | self._listed, set(survey.waiting)
        self._settled = {name: now for name, now in found.items() if name not in waiting}
        self._local = {name: now for name, now in self._listed.items() if "://" not in name}
        earlier, unchanged = self.refused, self._listed.keys() - self._changed
        self.refused = {name: earlier[name] for name in earlier.keys() & unchanged} | survey.refused
        survey.refused = {name: e for name, e in survey.refused.items() if name not in earlier}
        self._doubted = set()

    def _has_changed(self, file: Stored) -> bool:
        return self._settled.get(file.name) != signature_of(file)

    def _rotated_away(self, entries: Mapping[int, Known]) -> list[Source]:
        """Known files under new names that the patterns miss. Their last lines may be unread."""
        touched = [name for name, then in self._local.items() if self._listed.get(name) != then]
        if not touched:
            return []
        beside = [file for file in rotated_from(touched) if file.name not in self._listed]
        self._beside = {file.name: signature_of(file) for file in beside}
        changed = list(filter(self._has_changed, beside))
        sources = self._opener.open(changed, lambda _, error: raise_io_fault(error))
        return list(filter(Catalog(entries).recognises, sources)) if sources else []
