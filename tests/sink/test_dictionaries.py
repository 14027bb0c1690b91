import pyarrow as pa

from streamgom.sink.files.dictionaries import coded_if_repeated, take_coded


def test_nulls_and_empty_text_stay_apart_across_chunks():
    chunks = [pa.array(["cut off", None, "a", ""])[1:], pa.nulls(2, pa.string())]
    texts = pa.chunked_array([*chunks, pa.array(["", "b", "a"])])
    assert coded_if_repeated(texts).to_pylist() == texts.to_pylist()


def test_text_that_seldom_repeats_is_not_coded():
    assert coded_if_repeated(pa.chunked_array([["a", "b"], ["a"]])) is None
    assert coded_if_repeated(pa.chunked_array([pa.nulls(4, pa.string())])) is None


def test_a_row_group_keeps_only_its_own_values():
    column = pa.array(["a", "b", None, "c"]).cast(pa.dictionary(pa.int8(), pa.string()))
    group = take_coded(column, pa.array([3, 2, 0, 3]))
    assert (group.type, group.dictionary.to_pylist()) == (column.type, ["c", "a"])
    assert group.to_pylist() == ["c", None, "a", "c"]
    assert take_coded(column, pa.array([2])).to_pylist() == [None]
