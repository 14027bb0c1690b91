"""The toy sink of CONTRIBUTING.md works, with no file but its own and the registry's line."""

import ast
import json
import sys

import pytest

import streamgom
import streamgom.sink
from streamgom.errors import ConfigError
from streamgom.sink import registry
from tests.docs.pages import ROOT, blocks

FILES = {
    code.partition("\n")[0].removeprefix("# "): code
    for _, _, code in blocks(ROOT / "CONTRIBUTING.md", "py")
}
# Defines `TestSqlite`, the contract suite.
exec(FILES.pop("tests/sink/test_sqlite.py"))


@pytest.fixture(scope="module", autouse=True)
def toy_sink(tmp_path_factory):
    root, files = tmp_path_factory.mktemp("checkout"), dict(FILES)
    line = ast.literal_eval("{" + files.pop("streamgom/sink/registry.py") + "}")
    (root / "streamgom/sink/sqlite").mkdir(parents=True)
    for path, code in files.items():
        assert path.startswith("streamgom/sink/sqlite/")
        (root / path).write_text(code)
    with pytest.MonkeyPatch.context() as patch:
        folders = [*streamgom.sink.__path__, str(root / "streamgom/sink")]
        patch.setattr(streamgom.sink, "__path__", folders)
        patch.setattr(registry, "SINKS", registry.SINKS | line)
        yield
    for name in [name for name in sys.modules if name.startswith("streamgom.sink.sqlite")]:
        del sys.modules[name]


def test_a_config_runs_into_it_and_messages_know_its_address(tmp_path):
    events = [{"user": user, "ts": f"2026-01-01T0{hour}:00:00Z"} for hour, user in enumerate("aba")]
    (tmp_path / "log.jsonl").write_text("".join(f"{json.dumps(event)}\n" for event in events))
    config = {"input": {"key": "user", "time": "ts"}, "sink": {"to": f"sqlite:{tmp_path}/a.db"}}
    streamgom.run(config, tmp_path / "log.jsonl")
    assert streamgom.query(config["sink"]["to"], limit=9)["key"].to_pylist() == ["a", "b", "a"]
    with pytest.raises(ConfigError, match="or sqlite:FILE"):
        streamgom.query("sqlit://a.db")
