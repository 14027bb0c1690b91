"""The metadata that consumers and reducers commit with their offsets."""

from typing import Any

from streamgom.model.stored import Format


def read_metadata(form: Format, metadata: str, group: str) -> dict[str, Any]:
    return form.from_json(
        metadata,
        f"an offset of the {group}' group",
        "was set by another tool, and the state that went with it is gone. "
        "To read from another place, start a pipeline under a new `name` with `service.start`",
    )
