"""The metadata that consumers and reducers commit with their offsets."""

from typing import Any

from streamgom.model.advice import start_afresh
from streamgom.model.stored import Format


def read_metadata(form: Format, metadata: str, group: str) -> dict[str, Any]:
    return form.from_json(
        metadata,
        f"an offset of the {group}' group",
        f"was set by another tool, and the state that went with it is gone: {start_afresh()}. "
        "To read from another place, start another pipeline with `service.start`",
    )
