"""What was learned about a file, in a form that travels with each of its records."""

from dataclasses import asdict, dataclass

import orjson

from streamgom.config.input import InputSettings
from streamgom.errors import StateError
from streamgom.model.stored import Fields, Format, Items

LAYOUT = Format(1)
TABLE_DELIMITERS = {"csv": ",", "tsv": "\t", "padded": " ", "aligned": " "}
#: For tables padded with spaces, how many it takes to part two cells.
PADDED_GAPS = {"padded": 1, "aligned": 2}
#: The whole layout of a capture's records, each of which carries its own version.
PACKETS = b"pcap"


@dataclass(frozen=True)
class Layout:
    """The fields mean what the settings of the same names do."""

    format: str
    columns: tuple[str, ...] = ()
    delimiter: str | None = None
    time_format: str | None = None
    decimal: str | None = None

    @classmethod
    def of(cls, settings: InputSettings) -> "Layout":
        """All that the settings alone tell."""
        form = settings.format
        numbered = settings.key and all(name.isdecimal() for name in settings.key)
        if form == "auto" and (settings.columns or settings.delimiter or numbered):
            form = "w3c" if "c-ip" in settings.columns else "csv"
        return cls(
            form, settings.columns, settings.delimiter, settings.time_format, settings.decimal
        )

    @property
    def is_table(self) -> bool:
        return self.format in TABLE_DELIMITERS

    def to_bytes(self) -> bytes:
        return LAYOUT.to_json({key: value for key, value in _STORED.encode(self).items() if value})

    @classmethod
    def from_bytes(cls, stored: bytes) -> "Layout":
        try:
            given = orjson.loads(stored)
            LAYOUT.check(given.pop("v"), "a replayed record's layout")
            layout = _STORED.decode(given)
            # Anyone who can write to the topic can write a layout, so check it as settings.
            InputSettings.model_validate(asdict(layout))
        except (ValueError, TypeError, KeyError, AttributeError):
            raise StateError(f"a record's layout is damaged: {stored[:200]!r}") from None
        return layout


_STORED = Fields(
    Layout,
    format="format",
    columns=("columns", Items()),
    delimiter="delimiter",
    time_format="time_format",
    decimal="decimal",
)
