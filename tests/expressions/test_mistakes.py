"""A wrong expression is refused before any input is read, and no column is null in silence."""

import json

import pyarrow as pa
import pytest

import streamgom
from streamgom import ConfigError, InputWarning
from tests.expressions.computing import compute


def refusal(**options):
    with pytest.raises(ConfigError) as caught:
        streamgom.sessions("no-such-file", key="k", time="t", **options)
    return str(caught.value)


def test_a_refusal_points_at_the_place_and_gives_the_nearest_name():
    assert refusal(aggregates={"page": "first(lowr(url))"}).splitlines() == [
        "job.aggregates.page, at character 7: there is no function lowr; did you mean 'lower'?",
        "  first(lowr(url))",
        "        ^",
    ]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("summ(price)", "no aggregate summ; did you mean 'sum'?"),
        ("price", "write one aggregate"),
        ("sum(price) / count(*)", "write one aggregate"),
        ("sum(max(price))", "max is an aggregate"),
        ("sum(price", "expecting )"),
        ("sum(price +)", "a value is missing"),
        ("sum(price, tax)", "sum takes one value"),
        ("sum(distinct price)", "only count and list take distinct"),
        ("count(*) filter (where event = 'Buy)", "never closed"),
        ("count(*) filter (where price + 1)", "a condition is needed"),
        ("sum(length(url) + 'ten')", "'ten' cannot be read as a number"),
        ("sum(t)", "a number is needed here, not a time"),
        ("first(url order by t)", "in time order already"),
        ("first(properties['sku'])", "with dots"),
        ("first(split_part(url))", "write split_part(value, 'separator', number)"),
        ("first(regexp_extract(url, '('))", "not a pattern of RE2"),
        ("first(regexp_extract(url, 'a', 1))", "has no group 1"),
        ("first(cast(url as blob))", "cast to text"),
        ("funnel()", "1 to 32 conditions"),
        (f"funnel({', '.join(['a'] * 33)})", "1 to 32 conditions"),
        (f"first({'lower(' * 60}a{')' * 60})", "nested"),
        (f"first({'(' * 5000}a{')' * 5000})", "nested"),
        (f"first('{'a' * 100_000}')", "at most 100,000"),
        # An expression reaches nothing but its event.
        ("first(read_text('notes.txt'))", "no function read_text"),
        ("first(getenv('HOME'))", "no function getenv"),
        ("first((select 1 from 'notes.csv'))", "not among the operators"),
        ("first(url.upper())", "no field's name"),
        ("first(lookup('notes.csv', url, 'a'))", "has no table 'notes.csv'"),
        ("count(*); drop table x", "write one expression"),
    ],
    ids=lambda value: value[:30],
)
def test_a_wrong_aggregate_is_refused_with_its_cause(text, cause):
    assert cause in refusal(aggregates={"x": text})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"fields": {"a": "lower(b)", "b": "upper(a)"}}, "a, b, a go in a circle"),
        ({"fields": {"a": "sum(b)"}}, "input.fields.a, at character 1: sum is an aggregate"),
        ({"split_before": "event == "}, "job.split_before, at character"),
        ({"split_after": "length(event)"}, "a condition is needed"),
        ({"split_on_change": "lower(campaign)"}, "make it a derived field"),
        ({"split_daily": "Europe/Pariss"}, "Europe/Paris"),
        ({"aggregates": {"Events": "count(*)"}}, "already have a column 'events'"),
        ({"events_with": "url"}, "events_to"),
    ],
)
def test_other_settings_are_refused_as_early(options, message):
    assert message in refusal(**options)


@pytest.mark.parametrize("as_file", [True, False])
def test_a_field_that_no_record_has_draws_a_warning_with_the_nearest_name(tmp_path, as_file):
    source = [{"k": "a", "t": 1e9, "properties": {"revenue": 5}}]
    (tmp_path / "a.jsonl").write_text(json.dumps(source[0]))
    source = tmp_path / "a.jsonl" if as_file else pa.Table.from_pylist(source)
    with pytest.warns(InputWarning, match="'properties.revenu'.*mean 'properties.revenue'"):
        streamgom.sessions(source, key="k", time="t", aggregates={"x": "sum(properties.revenu)"})


def test_a_value_that_will_not_convert_is_null_and_counted_only_where_it_is_asked_for():
    expressions = ["x + 1", "case when y <> 'free' then y + 1 end", "try_cast(y as int)"]
    found, warnings = compute(expressions, {"x": ["1", "n/a", "?"], "y": ["2", "free", None]})
    assert found == [[2, None, None], [3, None, None], [2, None, None]]
    assert warnings == [
        "x could not be read as a number in 2 of 3 records, and is null there. One value is 'n/a'"
    ]


def test_lists_and_distinct_counts_stop_at_the_limit_and_say_so():
    events = pa.table({"k": ["a"] * 5 + ["b"], "t": [1e9 + n for n in range(6)], "x": [*"edcbaz"]})
    options = {"aggregates": {"n": "count(distinct x)", "xs": "list(x)"}, "aggregate_limit": 3}
    with pytest.warns(InputWarning, match="limit of 3 values in 1 of the sessions") as heard:
        rows = streamgom.sessions(events, key="k", time="t", **options)
    assert rows.select(["n", "xs"]).to_pydict() == {"n": [3, 1], "xs": [[*"edc"], ["z"]]}
    assert len(heard) == 2


def test_a_gap_with_no_unit_draws_a_warning():
    with pytest.warns(InputWarning, match="means seconds; write '30m'"):
        streamgom.sessions(pa.table({"k": ["a"], "t": [1e9]}), key="k", time="t", gap=30)
