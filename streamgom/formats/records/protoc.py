"""Compiles .proto text to descriptors, with the protoc that grpcio-tools holds."""

import base64
import binascii
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path

from streamgom.errors import ConfigError, UnavailableError
from streamgom.formats.records.schemas import Schema, SchemaError

_SECONDS = 60
_MAIN = "registered-schema.proto"
#: Confluent's registry has these built in, so schemas import them with no reference.
_BUILT_IN = {
    "confluent/meta.proto": """syntax = "proto3";
        package confluent;
        import "google/protobuf/descriptor.proto";
        message Meta { string doc = 1; map<string, string> params = 2; repeated string tags = 3; }
        extend google.protobuf.FileOptions { Meta file_meta = 1088; }
        extend google.protobuf.MessageOptions { Meta message_meta = 1088; }
        extend google.protobuf.FieldOptions { Meta field_meta = 1088; }
        extend google.protobuf.EnumOptions { Meta enum_meta = 1088; }
        extend google.protobuf.EnumValueOptions { Meta enum_value_meta = 1088; }""",
    "confluent/type/decimal.proto": """syntax = "proto3";
        package confluent.type;
        message Decimal { bytes value = 1; uint32 precision = 2; int32 scale = 3; }""",
}


def require_protobuf() -> None:
    if not all(map(find_spec, ("grpc_tools", "google"))) or not find_spec("google.type"):
        raise ConfigError("Protobuf input needs protoc: pip install 'streamgom[protobuf]'")


def compile_file(path: Path) -> Schema:
    """Its imports may start from its own folder, or from any above."""
    with tempfile.TemporaryDirectory() as scratch:
        return _compile(Path(scratch), str(path.resolve()), path.resolve().parents)


def compile_registered(text: str, references: Mapping[str, str]) -> Schema:
    """Each file is text, or a descriptor in base64, as some clients register it."""
    require_protobuf()
    from google.protobuf.descriptor_pb2 import FileDescriptorSet
    from google.protobuf.message import DecodeError

    serialized = FileDescriptorSet()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "registered")
        for name, content in {**references, _MAIN: text}.items():
            try:
                descriptor = base64.b64decode(content, validate=True)
            except (binascii.Error, ValueError):
                _write(folder, name, content)
                continue
            try:
                file = serialized.file.add()
                file.ParseFromString(descriptor)
            except DecodeError:
                raise SchemaError(f"{name} is neither .proto text nor a descriptor") from None
            file.name = name
        Path(scratch, "given").write_bytes(serialized.SerializeToString())
        return _compile(Path(scratch), _MAIN, [folder], f"--descriptor_set_in={scratch}/given")


def _write(folder: Path, name: str, content: str) -> None:
    try:
        if not (path := (folder / name).resolve()).is_relative_to(folder.resolve()):
            raise ValueError
        path.parent.mkdir(parents=True, exist_ok=True)
    except (ValueError, FileExistsError, NotADirectoryError):
        raise SchemaError(f"its reference {name[:200]!r} is not a relative path") from None
    path.write_text(content, encoding="utf-8")


def _compile(scratch: Path, main: str, folders: Sequence[Path], *options: str) -> Schema:
    require_protobuf()
    from streamgom.formats.records.protobuf import protobuf_schema

    for name, content in _BUILT_IN.items():
        _write(scratch / "built-in", name, content)
    common = find_spec("google.type.date_pb2")
    assert common and common.origin
    folders = [*filter(Path.exists, folders), scratch / "built-in", Path(common.origin).parents[2]]
    # It reports errors only by printing them, and so has a process of its own.
    command = [sys.executable, "-P", "-m", "grpc_tools.protoc", *(f"-I{f}" for f in folders)]
    command += [*options, "--include_imports", f"--descriptor_set_out={scratch}/compiled", main]
    try:
        done = subprocess.run(command, capture_output=True, timeout=_SECONDS, check=False)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise UnavailableError(f"protoc did not run to its end: {error}") from None
    if done.returncode < 0:
        raise UnavailableError(f"protoc was ended by signal {-done.returncode}")
    if done.returncode:
        lines = done.stderr.decode(errors="replace").replace(f"{scratch}/", "").splitlines()
        cause = next((line for line in lines if "warning" not in line.lower()), "")
        raise SchemaError(f"protoc refuses it ({cause[:300]})")
    return protobuf_schema(Path(scratch, "compiled").read_bytes())
