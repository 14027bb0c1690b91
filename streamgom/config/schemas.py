"""The keys of `[input]` that say where a topic's Avro or Protobuf schemas are."""

from pathlib import Path
from typing import Any, Self

from pydantic import ConfigDict, Field, field_validator, model_validator

from streamgom.config.base import Names, Settings

USERNAME_VARIABLE = "STREAMGOM_REGISTRY_USERNAME"
PASSWORD_VARIABLE = "STREAMGOM_REGISTRY_PASSWORD"


class SchemaSettings(Settings):
    model_config = ConfigDict(serialize_by_alias=True)

    registry: str | None = Field(
        None,
        description="The URL of a schema registry. The topic's records are then Avro, Protobuf or "
        "JSON in Confluent's wire format, and any other is rejected.",
    )
    registry_username: str | None = Field(
        None, description=f"The user for basic auth. The default is `${USERNAME_VARIABLE}`."
    )
    registry_password_file: Path | None = Field(
        None,
        description=f"A file that holds the password. Without it, that is `${PASSWORD_VARIABLE}`.",
    )
    registry_ca: Path | None = Field(
        None, description="PEM certificates to trust. The default is the system's."
    )
    registry_cert: Path | None = Field(None, description="A PEM certificate, for mutual TLS.")
    registry_key: Path | None = Field(None, description="Its private key, unless in the same file.")
    subjects: Names = Field(
        (),
        description="The subjects whose schemas give expressions their fields' types. "
        "The default is `TOPIC-value`.",
    )
    # Pydantic's models have a `schema` of their own.
    schema_file: Path | None = Field(
        None,
        alias="schema",
        description="For a topic of bare payloads, their schema: an Avro file, a `.proto` file, or "
        "a descriptor set (`.desc`).",
    )
    message: str | None = Field(
        None, description="The records' message, if the Protobuf schema has several."
    )

    @model_validator(mode="before")
    @classmethod
    def _refuse_password(cls, given: Any) -> Any:
        if isinstance(given, dict) and "registry_password" in given:
            raise ValueError(
                f"keep the password out of the config: set {PASSWORD_VARIABLE} or "
                "registry_password_file"
            )
        return given

    @field_validator("registry")
    @classmethod
    def _check_registry(cls, url: str | None) -> str | None:
        if url is None:
            return None
        from urllib.parse import urlsplit

        parts = urlsplit(url := url.strip().rstrip("/"))
        # The text is not repeated, since it may hold a password.
        if "@" in url or not url.isascii() or {*url} & {*" ,?#"} or not url.isprintable():
            raise ValueError("write one URL, with no user or password in it")
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
            raise ValueError("write it as https://host:8081 or http://host:8081")
        return url

    @model_validator(mode="after")
    def _check_companions(self) -> Self:
        secured = self.registry_ca or self.registry_cert
        if self.registry and self.schema_file:
            raise ValueError("records name a schema in the `registry`, or have `schema`; not both")
        if (self.registry_username or self.registry_password_file) and not self.registry:
            raise ValueError("a user or password needs `registry`")
        if secured and not (self.registry or "").lower().startswith("https"):
            raise ValueError("certificates need a `registry` that begins with https")
        if self.registry_key and not self.registry_cert:
            raise ValueError("registry_key needs registry_cert")
        return self
