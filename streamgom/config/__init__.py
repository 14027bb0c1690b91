"""The config file: one section a module, checked as a whole before anything starts."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Discriminator, Field, PrivateAttr, Tag, ValidationError, model_validator

from streamgom.config.base import Settings, Size, suggest
from streamgom.config.custom import CustomJobSettings
from streamgom.config.flows import FlowSettings
from streamgom.config.ingest import IngestSettings
from streamgom.config.input import InputSettings
from streamgom.config.kafka import KafkaSettings
from streamgom.config.repair import RepairSettings
from streamgom.config.run import RunSettings
from streamgom.config.service import ServiceSettings
from streamgom.config.sessions import SessionSettings
from streamgom.config.sink import SinkSettings
from streamgom.config.statements import StatementSettings
from streamgom.config.workload import WorkloadSettings
from streamgom.errors import ConfigError

BUILT_IN_JOBS = ["sessions", "flows", "statements"]


def _kind_of(job: Any) -> str:
    kind = job.get("kind", "sessions") if isinstance(job, dict) else getattr(job, "kind", "")
    return kind if kind in BUILT_IN_JOBS else "custom"


JobSettings = Annotated[
    Annotated[SessionSettings, Tag("sessions")]
    | Annotated[FlowSettings, Tag("flows")]
    | Annotated[StatementSettings, Tag("statements")]
    | Annotated[CustomJobSettings, Tag("custom")],
    Discriminator(_kind_of),
]


class Config(Settings):
    name: str = Field(
        "streamgom",
        pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]{0,99}$",
        description="Names the consumer groups and the internal topics.",
    )
    kafka: KafkaSettings = Field(default_factory=KafkaSettings)
    input: InputSettings = Field(default_factory=InputSettings)
    job: JobSettings = Field(default_factory=SessionSettings)
    sink: SinkSettings = Field(default_factory=SinkSettings)
    workload: WorkloadSettings = Field(default_factory=WorkloadSettings)
    service: ServiceSettings = Field(default_factory=ServiceSettings)
    repair: RepairSettings = Field(default_factory=RepairSettings)
    ingest: IngestSettings = Field(default_factory=IngestSettings)
    run: RunSettings = Field(default_factory=RunSettings)

    _origin: str = PrivateAttr("")

    @property
    def origin(self) -> str:
        """The path that it was read from, if any, for messages."""
        return self._origin

    def __eq__(self, other: object) -> bool:
        """Where a config came from is no part of it."""
        return isinstance(other, Config) and vars(self) == vars(other)

    __hash__ = Settings.__hash__

    @model_validator(mode="before")
    @classmethod
    def _follow_job_kind(cls, given: Any) -> Any:
        if not isinstance(given, dict) or not isinstance(given.get("job"), dict):
            return given
        kind = str(given["job"].get("kind", "sessions"))
        if kind not in BUILT_IN_JOBS and ":" not in kind:
            raise ValueError(
                f"unknown job kind {kind!r}; {suggest(kind, BUILT_IN_JOBS)} "
                "(a job of your own is written module:Class)"
            )
        if kind == "flows" and isinstance(given.get("input", {}), dict):
            return {**given, "input": {"format": "pcap", **given.get("input", {})}}
        return given

    @model_validator(mode="after")
    def _pair_captures_with_flows(self) -> Self:
        if (self.input.format == "pcap") != (self.job.kind == "flows"):
            raise ValueError("the flows job reads the format pcap, and no other job does")
        return self


def parse_config(sections: Mapping[str, Any], origin: str = "") -> Config:
    """Check a config, and list all of its problems in one error."""
    try:
        config = Config.model_validate(dict(sections))
    except ValidationError as error:
        problems = [_describe(problem, origin) for problem in error.errors()]
        raise ConfigError("\n".join(problems)) from None
    config._origin = origin
    return config


def load_config(path: str | PathLike[str]) -> Config:
    import tomllib

    try:
        sections = tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise ConfigError(
            f"{path}: {error.strerror}; `streamgom init SAMPLE` writes a config"
        ) from None
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise ConfigError(f"{path}: not a TOML file in UTF-8: {error}") from None
    return parse_config(sections, str(path))


def _describe(problem: Mapping[str, Any], origin: str) -> str:
    location = [str(part) for part in problem["loc"]]
    if location[:1] == ["job"]:
        del location[1:2]  # pydantic puts the union's tag here
    return ": ".join(filter(None, [origin, ".".join(location), _cause(problem)]))


def _cause(problem: Mapping[str, Any]) -> str:
    """In plainer words, where Pydantic's do not say what to write."""
    if problem["type"] in ("byte_size", "byte_size_unit"):
        return f"{problem['input']!r} is not a size; write one like 512MiB or 2GB"
    if problem["type"] == "string_pattern_mismatch":
        return "write a short name of letters, digits, dots, dashes and underscores"
    if isinstance(least := problem.get("ctx", {}).get("ge"), Size):
        return f"it must be at least {least.human_readable()}; a number with no unit is bytes"
    return str(problem["msg"]).removeprefix("Value error, ").replace("Input should", "it must")
