import pyarrow as pa

from streamgom.sink.files.dictionaries import coded_if_repeated


def test_nulls_and_empty_text_stay_apart_across_chunks():
    chunks = [pa.array(["cut off", None, "a", ""])[1:], pa.nulls(2, pa.string())]
    texts = pa.chunked_array([*chunks, pa.array(["", "b", "a"])])
    assert coded_if_repeated(texts).to_pylist() == texts.to_pylist()


def test_text_that_seldom_repeats_is_not_coded():
    assert coded_if_repeated(pa.chunked_array([["a", "b"], ["a"]])) is None
    assert coded_if_repeated(pa.chunked_array([pa.nulls(4, pa.string())])) is None
