"""Why a record was rejected, where no one field is to blame."""

from streamgom.formats import limits
from streamgom.formats.scan._scan import Outcome

REASONS = {
    Outcome.TOO_LONG: f"the record is longer than {limits.LONGEST_RECORD:,} bytes",
    Outcome.UNKNOWN_FORMAT: "the line does not fit the format, or is cut short",
    Outcome.FOREIGN_MESSAGE: "the message in the envelope does not fit the format",
    Outcome.BROKEN_JSON: "the record is not valid JSON",
    Outcome.TOO_DEEP: f"the JSON is nested more than {limits.DEEPEST_JSON} deep",
    Outcome.OPEN_QUOTE: "a quote is never closed",
    Outcome.EXTRA_CELLS: "the row has more cells than there are columns",
    Outcome.MISSING_CELLS: "the row lacks a cell, and its padding does not show which",
    Outcome.PART_OF_LINE: "a container runtime split this line; have the shipper join the parts",
    Outcome.KEY_TOO_LONG: f"the key is longer than {limits.LONGEST_KEY:,} bytes",
}
