from dataclasses import replace

import pyarrow.parquet as pq
import pytest

from streamgom.config import parse_config
from streamgom.config.sink import SinkSettings
from streamgom.cost.file_layout import Demand, best_layout
from streamgom.cost.prices import BUILT_IN
from streamgom.cost.work import Dataset, Read
from streamgom.embedded.destinations import open_configured_output
from streamgom.errors import ConfigError
from streamgom.queries.querying import query
from tests.cost.examples import statistics, visits
from tests.sink.results import SESSIONS, by_id, parquet_files

PRICES = BUILT_IN["parquet"]
LOOKUPS = {"kind": "lookup", "count": 1e6}


def layout_for(read, prices=PRICES, encodings=None, **settings):
    shape = statistics().shape
    data = Dataset(2e6, shape.widths)
    demand = Demand(data, data, [read])
    return best_layout(demand, encodings or shape.encodings, prices, SinkSettings(**settings))[0]


def written(folder, reads, **sink):
    config = parse_config({"sink": {"to": str(folder), **sink}, "workload": {"reads": reads}})
    with open_configured_output(config, SESSIONS, input_id="a", mode="new") as output:
        output.write(visits(8000).to_batches()[0])
    [file] = parquet_files(folder)
    return pq.read_metadata(file)


def test_look_ups_get_small_groups_and_pages_and_projections_large_ones():
    looking = layout_for(Read("lookup", 1e6))
    projecting = layout_for(Read("projection", 1e3, columns=("events",)))
    assert looking.row_group_rows <= 1 << 15 < 1 << 18 <= projecting.row_group_rows
    assert looking.page_size < projecting.page_size == 1 << 20


def test_pages_stay_large_for_look_ups_that_use_no_page_index():
    assert layout_for(Read("lookup", 1e6, recorded=True)).page_size == 1 << 20


def test_a_slow_link_gets_the_tightest_encoding_and_a_fast_one_the_quickest():
    encodings = [
        replace(each, model=replace(each.model, decompress=0 if each.codec == "lz4" else 1e-7))
        for each in statistics().shape.encodings
    ]
    slow = replace(PRICES, read=PRICES.read._replace(stored=1e-5))
    assert layout_for(Read("scan", 100), slow, encodings).codec == "zstd"
    assert layout_for(Read("scan", 100), PRICES, encodings).codec == "lz4"


@pytest.mark.parametrize("smaller", [True, False])
def test_dictionaries_are_used_where_they_make_files_smaller(smaller):
    first = statistics().shape.encodings[0]
    doubled = {name: 2 * width for name, width in first.model.widths.items()}
    larger = replace(first, dictionary=not smaller, model=replace(first.model, widths=doubled))
    encodings = [larger, replace(first, dictionary=smaller)]
    assert layout_for(Read("scan"), encodings=encodings).dictionary is smaller


def test_a_declared_workload_shapes_the_files_of_a_run(tmp_path):
    assert written(tmp_path / "plain", []).num_row_groups == 1
    assert written(tmp_path / "tuned", [LOOKUPS]).num_row_groups > 1
    assert by_id(query(tmp_path / "tuned")) == by_id(visits(8000))


def test_the_users_layout_wins(tmp_path):
    file = written(tmp_path, [LOOKUPS], row_group_rows=5000, compression="gzip", dictionary=False)
    chunks = [file.row_group(0).column(number) for number in range(file.num_columns)]
    assert file.row_group(0).num_rows == 5000
    assert {(chunk.compression, chunk.has_dictionary_page) for chunk in chunks} == {("GZIP", False)}


def test_a_misspelt_column_is_refused_before_anything_is_written(tmp_path):
    with pytest.raises(ConfigError, match="did you mean 'events'"):
        written(tmp_path / "out", [{"kind": "projection", "columns": "evnets"}])
    assert not (tmp_path / "out").exists()
