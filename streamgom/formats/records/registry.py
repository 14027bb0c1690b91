"""A client of Confluent's schema registry, and of the others that speak its API."""

import base64
import os
import ssl
import urllib.request
from http import HTTPStatus
from http.client import HTTPException
from typing import Any
from urllib.error import HTTPError
from urllib.parse import quote

import orjson

from streamgom.config.base import read_secret
from streamgom.config.schemas import PASSWORD_VARIABLE, USERNAME_VARIABLE, SchemaSettings
from streamgom.config.tls import tls_context
from streamgom.errors import ConfigError, UnavailableError
from streamgom.formats.records import limits
from streamgom.formats.records.avro import avro_schema
from streamgom.formats.records.json_schema import json_schema
from streamgom.formats.records.protoc import compile_registered
from streamgom.formats.records.schemas import Schema, SchemaError

_SECONDS = 10
#: No such subject, version or schema. A 404 without one of these is not the registry's.
_NOT_FOUND = (40401, 40402, 40403)
_MOST_VERSIONS = 100


class Registry:
    """Its methods raise `UnavailableError` while it is down."""

    def __init__(self, settings: SchemaSettings) -> None:
        self._settings = settings
        self.place = f"the schema registry {settings.registry}"

    def schema(self, id: int) -> Schema | None:
        answer = self._get(f"schemas/ids/{id}")
        return None if answer is None else self._parse(answer)

    def versions(self, subject: str) -> list[Schema]:
        """The newest that can be used."""
        path, schemas = f"subjects/{quote(subject, safe='')}/versions", []
        for version in (self._get(path, list) or [])[-_MOST_VERSIONS:]:
            try:
                answer = self._get(f"{path}/{quote(str(version), safe='')}")
                schemas += [self._parse(answer)] if answer else []
            except SchemaError:
                continue  # its records are rejected, each with the cause
        return schemas

    def _parse(self, answer: dict[str, Any]) -> Schema:
        kind, references = answer.get("schemaType") or "AVRO", dict[str, str]()
        try:
            text = str(answer["schema"])
            if kind == "JSON":
                return json_schema(text)
            self._follow(answer, references, set())
        except (KeyError, TypeError):
            raise self._strange() from None
        except RecursionError:
            raise SchemaError("its references are nested too deeply") from None
        if kind == "AVRO":
            return avro_schema(text, list(dict.fromkeys(references.values())))
        if kind == "PROTOBUF":
            return compile_registered(text, references)
        raise SchemaError(f"it is of the type {str(kind)[:40]}, and not Avro, Protobuf or JSON")

    def _follow(self, answer: dict[str, Any], found: dict[str, str], begun: set[str]) -> None:
        """Adds each reference by its name, after those that it has itself."""
        for reference in answer.get("references") or ():
            name, subject, version = (str(reference[key]) for key in ("name", "subject", "version"))
            if name in begun:
                continue
            begun.add(name)
            if len(begun) > limits.MOST_REFERENCES:
                raise SchemaError(f"it has more than {limits.MOST_REFERENCES:,} references")
            path = f"subjects/{quote(subject, safe='')}/versions/{quote(version, safe='')}"
            if (inner := self._get(f"{path}?deleted=true")) is None:
                raise SchemaError(f"it refers to version {version} of {subject}, which is gone")
            self._follow(inner, found, begun)
            found[name] = str(inner["schema"])

    def _get(self, path: str, expected: type = dict) -> Any:
        """`None` where the registry says that it has no such thing."""
        request = urllib.request.Request(f"{self._settings.registry}/{path}")
        request.add_header("Accept", "application/vnd.schemaregistry.v1+json, application/json")
        if credentials := self._credentials():
            request.add_unredirected_header("Authorization", f"Basic {credentials}")
        trust = self._trust() if request.type == "https" else None
        try:
            with urllib.request.urlopen(request, timeout=_SECONDS, context=trust) as response:
                body = response.read(limits.LONGEST_SCHEMA + 1)
        except HTTPError as refusal:
            with refusal:
                return self._absent(refusal)
        except (OSError, HTTPException) as error:
            cause = getattr(error, "reason", error)
            if isinstance(cause, ssl.SSLCertVerificationError):
                raise ConfigError(
                    f"{self.place} is not trusted: {cause.verify_message}; add its authority to "
                    "input.registry_ca"
                ) from None
            raise UnavailableError(
                f"cannot reach {self.place}: {cause}; check that it runs, and input.registry"
            ) from None
        if len(body) > limits.LONGEST_SCHEMA:
            raise SchemaError(f"it is longer than {limits.LONGEST_SCHEMA:,} bytes")
        if not isinstance(answer := _json(body), expected):
            raise self._strange()
        return answer

    def _absent(self, refusal: HTTPError) -> None:
        """Raises, unless that is what the refusal means."""
        answered = f"{self.place} answered {refusal.code} {refusal.reason}"
        if refusal.code in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
            raise ConfigError(
                f"{answered}; set input.registry_username, and the password in "
                f"{PASSWORD_VARIABLE} or input.registry_password_file, to those of a user "
                "who may read its subjects"
            ) from None
        try:
            answer = _json(refusal.read(1 << 16))
        except (OSError, HTTPException):
            answer = None
        if not isinstance(answer, dict) or answer.get("error_code") not in _NOT_FOUND:
            raise UnavailableError(f"{answered}; check that it runs, and input.registry") from None

    def _strange(self) -> UnavailableError:
        """As from a proxy that stands in for it. No record is rejected on such an answer."""
        return UnavailableError(f"{self.place} does not answer as one does; check input.registry")

    def _credentials(self) -> str:
        """Read for each request, so that a secret can be replaced."""
        settings = self._settings
        user = settings.registry_username or os.environ.get(USERNAME_VARIABLE)
        if not user:
            return ""
        file, setting = settings.registry_password_file, "input.registry_password_file"
        password = read_secret(file, setting, PASSWORD_VARIABLE)
        return base64.b64encode(f"{user}:{password}".encode(errors="surrogateescape")).decode()

    def _trust(self) -> ssl.SSLContext:
        return tls_context(
            self._settings.registry_ca,
            self._settings.registry_cert,
            self._settings.registry_key,
            ca_setting="input.registry_ca",
            cert_setting="input.registry_cert and registry_key",
        )


def _json(body: bytes) -> Any:
    try:
        return orjson.loads(body)
    except orjson.JSONDecodeError:
        return None
