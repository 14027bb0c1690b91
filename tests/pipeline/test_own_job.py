from pathlib import Path

from examples.traffic import write
from examples.visits import generate
from tests.pipeline.running import Pipeline


def test_the_funnel_gives_the_embedded_rows(kafka, cassandra, spawn, tmp_path, unique, monkeypatch):
    monkeypatch.chdir(Path(__file__).parents[2])
    job = {"kind": "examples.funnel:Funnel", "steps": ["/products/", "/cart", "/checkout/confirm"]}
    rows = write(tmp_path / "events.parquet", generate(20_000))
    fields = {"key": "client", "time": "time"}
    pipeline = Pipeline(tmp_path, unique, kafka, cassandra, input=fields, job=job)
    service = spawn("serve", pipeline.config)
    pipeline.replay(rows)

    expected = pipeline.embedded(rows)
    assert set(expected["reached"].to_pylist()) == set(job["steps"])
    pipeline.check_results(service, expected, "funnel")
