"""What a run on files warns of about its sessions."""

import numpy as np
import pyarrow as pa

from streamgom.config.sessions import SessionSettings
from streamgom.model.arrays import as_numpy
from streamgom.model.job import Review

#: A longer gap that has no unit was hardly meant as minutes.
_MOST_MINUTES = 240


class SessionReview(Review):
    def __init__(self, settings: SessionSettings, limited_columns: list[str]) -> None:
        self._settings, self._at_limit = settings, dict.fromkeys(limited_columns, 0)

    def see_results(self, rows: pa.RecordBatch) -> None:
        for name in self._at_limit:
            column = rows.column(name)
            is_list = pa.types.is_list(column.type)
            sizes = np.diff(as_numpy(column.offsets)) if is_list else as_numpy(column)
            self._at_limit[name] += int(np.count_nonzero(sizes >= self._settings.aggregate_limit))

    def warnings(self) -> list[str]:
        settings = self._settings
        warnings = [
            f"{name} reached the limit of {settings.aggregate_limit:,} values in {count:,} of the "
            "sessions, and leaves out any after that; raise aggregate_limit to keep more"
            for name, count in self._at_limit.items()
            if count
        ]
        if settings.gap_has_no_unit and 0 < (gap := settings.gap.total_seconds()) <= _MOST_MINUTES:
            warnings.append(
                f"the gap {gap:g} has no unit, and so means seconds; write '{gap:g}m' for minutes, "
                f"or '{gap:g}s' to confirm it"
            )
        return warnings
