"""Logs what a run on files would warn of at its end: fields that are absent or will not convert."""

import logging

from streamgom.model.field_counts import FieldCounts

log = logging.getLogger(__name__)

#: A rare field may be missing from the first few records.
ENOUGH_RECORDS = 10_000


class FieldWatch:
    """Each matter is logged once, and again whenever its count has grown tenfold."""

    def __init__(self) -> None:
        self._counts = FieldCounts()
        self._next_records = ENOUGH_RECORDS
        self._logged: dict[tuple[str, str], int] = {}

    def add(self, counts: FieldCounts) -> None:
        self._counts = total = self._counts + counts
        if total.records >= self._next_records:
            self._next_records = 10 * total.records
            for sentence in total.absent().values():
                log.warning(sentence)
        for matter, sentence in total.unconvertible().items():
            if total.unconverted[matter] >= 10 * self._logged.get(matter, 0):
                self._logged[matter] = total.unconverted[matter]
                log.warning(sentence)
