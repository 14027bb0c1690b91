from dataclasses import replace

import pytest

from streamgom.config.sink import CassandraSettings, SinkSettings
from streamgom.cost.layouts import DAY_SECONDS, Horizontal, Hybrid, Vertical
from streamgom.cost.partitions import Partitioned
from streamgom.cost.prices import fit
from streamgom.cost.sampling import RowShape
from streamgom.cost.work import Dataset, Read, Work
from streamgom.sink.files import avro, parquet
from streamgom.sink.layout import FileLayout
from tests.cost.examples import visits

WIDTHS = {"id": 30, "key": 10, "a": 10, "b": 50}
DATA = Dataset(1e6, WIDTHS, seconds=10 * DAY_SECONDS)
GROUPED = Hybrid(WIDTHS, group_rows=1000)


def test_an_unsorted_selection_hits_each_group_by_chance():
    hit = GROUPED.groups_hit(DATA, Read("selection", fraction=0.001))
    assert hit == pytest.approx(632.3, abs=0.1)  # 1 - 1/e of them


def test_a_sorted_selection_hits_whole_groups_in_every_file():
    read = Read("selection", fraction=0.0105, sorted=True)
    assert GROUPED.groups_hit(DATA, read) == 11
    assert GROUPED.groups_hit(replace(DATA, files=100), read) == 100


def test_a_projection_reads_its_columns_except_in_rows():
    def share(model):
        return model.read(DATA, Read("projection", columns=("a",))).stored / model.size(DATA)

    assert share(Horizontal.avro(4, 100)) == 1
    assert share(Vertical(WIDTHS)) == pytest.approx(0.1, abs=0.001)
    assert share(GROUPED) == pytest.approx(0.1, abs=0.005)


def test_the_vertical_layout_scans_for_a_selection():
    vertical = Vertical(WIDTHS)
    assert vertical.read(DATA, Read("selection", fraction=1e-6)).stored == vertical.size(DATA)


def test_a_look_up_opens_every_file_of_its_dates_but_one_partition():
    data = replace(DATA, files=1440)
    assert GROUPED.read(data, Read("lookup")).opens == 1440
    assert GROUPED.read(data, Read("lookup", seconds=3600)).opens == 144
    cassandra = Partitioned(200, 0.3, CassandraSettings())
    assert cassandra.read(data, Read("lookup")).opens == pytest.approx(1, abs=0.01)


def test_cassandra_scans_for_a_range_unless_it_pays_for_the_time_table():
    plain, timed = (Partitioned(200, 0.3, CassandraSettings(lookups=n)) for n in ((), "time"))
    day = Read("range", seconds=DAY_SECONDS)
    assert plain.read(DATA, day).coded == plain.read(DATA, Read("scan")).coded == 200e6
    assert timed.read(DATA, day).coded == pytest.approx(20e6)
    assert timed.write(DATA).stored == 2 * plain.write(DATA).stored


def test_a_sample_predicts_the_size_of_larger_files():
    rows = visits(30_000)
    shape = RowShape.of(rows, SinkSettings())
    data = Dataset(len(rows), shape.widths)
    assert shape.avro.size(data) == pytest.approx(len(avro.encode(rows, FileLayout())), rel=0.15)
    for encoding in shape.encodings:
        layout = FileLayout(8192, codec=encoding.codec, dictionary=encoding.dictionary)
        predicted = replace(encoding.model, group_rows=8192).size(data)
        assert predicted == pytest.approx(len(parquet.encode(rows, layout)), rel=0.25)


def test_a_single_row_is_enough_for_a_shape():
    shape = RowShape.of(visits()[:1], SinkSettings())
    assert shape.json_bytes > shape.avro.row_bytes > 0


def test_fitting_finds_the_prices_behind_timings_and_keeps_the_guess_for_the_rest():
    true = Work(calls=0.01, opens=0.002, stored=3e-9)
    works = [Work(1, 1, stored=1e3), Work(1, 500, stored=1e5), Work(1, 2, stored=1e9)]
    fitted = fit([(w, w.seconds(true)) for w in works], Work(1e-3, 1e-4, seeks=7, stored=1e-7))
    assert fitted == pytest.approx(true._replace(seeks=7), rel=0.01)
