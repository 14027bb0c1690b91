"""The functions that DuckDB cannot check: parts of URLs, user agents, addresses and tables."""

import random
import sys
from urllib.parse import parse_qsl, urlsplit

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from mmdb_writer import MMDBWriter
from netaddr import IPSet

import streamgom
from streamgom import ConfigError
from streamgom.expressions import lookups
from tests.expressions.computing import compute, values

IPHONE = (
    "Mozilla/5.0 (iPhone; CPU iPhone OS 17_4 like Mac OS X) AppleWebKit/605.1.15 "
    "(KHTML, like Gecko) Version/17.4 Mobile/15E148 Safari/604.1"
)
FIREFOX = "Mozilla/5.0 (Windows NT 10.0; Win64; x64; rv:128.0) Gecko/20100101 Firefox/128.0"


def test_the_parts_of_a_url():
    urls = {
        "https://ann@Shop.Example:8443/a/b?xc=1&c=d%C3%A9+v&c=2#c=3": [
            "shop.example",
            "/a/b",
            "dé v",
        ],
        "http://[2001:db8::1]?c=": ["[2001:db8::1]", "/", None],
        "/cart?c=1": [None, "/cart", "1"],
        "//cdn.example/x#?c=1": ["cdn.example", "/x", None],
        None: [None, None, None],
    }
    found, _ = compute(["url_host(x)", "url_path(x)", "url_parameter(x, 'c')"], {"x": [*urls]})
    assert list(map(list, zip(*found, strict=True))) == [*urls.values()]


def test_random_urls_have_the_parts_that_urllib_finds():
    chance = random.Random(0)
    pieces = [*"/?#&=:@+cé", "c=", "?c=", "&c=", "%41", "%ff", "B.x"]
    starts = ["", "/", "//", "http://", "a+b://"]
    urls = [
        chance.choice(starts) + "".join(chance.choices(pieces, k=1 + n % 8)) for n in range(3000)
    ]
    # Here a scheme needs its two slashes.
    parts = {u: p for u in urls if not (p := urlsplit(u)).scheme or u[len(p.scheme) :][:3] == "://"}
    found, _ = compute(["url_host(x)", "url_path(x)", "url_parameter(x, 'c')"], {"x": [*parts]})
    for (url, part), *ours in zip(parts.items(), *found, strict=True):
        pairs = (pair for pair in part.query.split("&") if pair.startswith("c="))
        value = dict(parse_qsl(next(pairs, ""))).get("c")
        assert ours == [part.hostname and part.hostname.lower(), part.path or "/", value], url


def test_a_user_agent_is_read_once_however_often_it_comes():
    read = lookups._agent_reader("os")
    read.cache_clear()
    agents = [IPHONE, FIREFOX, "?", None] * 20
    found, _ = compute(["browser(x)", "os(x)", "device(x)"], {"x": agents})
    assert found == [
        ["Mobile Safari", "Firefox", None, None] * 20,
        ["iOS", "Windows", None, None] * 20,
        ["iPhone", None, None, None] * 20,
    ]
    assert read.cache_info()[:2] == (0, 3)


def database(path, record):
    writer = MMDBWriter(ip_version=4)
    writer.insert_network(IPSet(["192.0.2.0/24"]), record)
    writer.to_db_file(str(path))
    return path


def test_a_country_and_a_network_come_from_whichever_file_has_them(tmp_path):
    countries = database(tmp_path / "a.mmdb", {"country": {"iso_code": "FR"}})
    networks = database(tmp_path / "b.mmdb", {"autonomous_system_number": 64500})
    addresses = {"x": ["192.0.2.7", "198.51.100.1", "2001:db8::1", "proxy-1", None]}
    found, _ = compute(["country(x)", "asn(x)"], addresses, geoip=[countries, networks])
    assert found == [["FR", *[None] * 4], [64500, *[None] * 4]]
    with pytest.raises(ConfigError, match=r"no file of input\.geoip gives the asn"):
        compute(["asn(x)"], addresses, geoip=countries)
    with pytest.raises(ConfigError, match="not a MaxMind-format"):
        compute(["asn(x)"], addresses, geoip=__file__)


@pytest.mark.parametrize(
    ("module", "expression", "extra"),
    [("ua_parser", "browser(x)", "agents"), ("maxminddb", "asn(x)", "geoip")],
)
def test_a_missing_extra_is_named(monkeypatch, module, expression, extra):
    monkeypatch.setitem(sys.modules, module, None)
    lookups._agent_reader.cache_clear()
    with pytest.raises(ConfigError, match=rf"streamgom\[{extra}\]"):
        values(expression, ["a"], geoip="a.mmdb")


def looked_up(path, column="name"):
    keys = ["007", "é", "7", "empty", None]
    return values(f"lookup(shop, x, {column})", keys, tables={"shop": path})


@pytest.mark.parametrize(
    "text",
    [
        'sku,name,price\n007,"Tent, green",10\né,Map,2\nempty,,3\n',
        "\ufeffSKU;Name;Price\r\n007;Tent, green;10\r\n\r\né;Map;2\r\nempty;;3\r\n;;\r\n",
        'Products, as of May\n\nsku,name,price\n007,"Tent, green",10\né,Map,2\nempty',
        "sep=|\nsku|name|price\n007|Tent, green|10\né|Map|2\n",
        'sku, name, price\n007 , "Tent, green", 10\n é, Map , 2\n',
        "\tsku\tname\t\n\t007\tTent, green\t\n\té\tMap\t\n",
        ',sku,name\n0,007,"Tent, green"\n1,é,Map\n',
    ],
    ids=["plain", "excel", "title", "sep", "spaces", "margins", "pandas"],
)
def test_a_table_is_read_however_it_was_saved(tmp_path, text):
    (tmp_path / "a.csv").write_text(text, newline="")
    assert looked_up(tmp_path / "a.csv") == ["Tent, green", "Map", None, None, None]


@pytest.mark.parametrize(
    "text",
    [
        "sku;price\na;1,299\nb;1.200,5\nc;n/a\n",
        'sku,price\n,7\na,"1,299 €"\nb,"1200,50 EUR"\n',
        'sku,price\na,1.299\nb,"1,200.5"\n',
    ],
)
def test_a_tables_numbers_are_read_with_its_own_decimal_mark(tmp_path, text):
    (tmp_path / "a.csv").write_text(text)
    found = values("lookup(t, x, price) * 1000", ["a", "b"], tables={"t": tmp_path / "a.csv"})
    assert found == [1299, 1_200_500]


def test_a_number_among_names_keeps_its_comma(tmp_path):
    (tmp_path / "a.csv").write_text("sku;name\n007;1,5\né;Map\n7;Tent\n")
    assert looked_up(tmp_path / "a.csv") == ["1,5", "Map", "Tent", None, None]


def test_a_look_up_that_finds_nothing_draws_a_warning(tmp_path):
    (tmp_path / "a.csv").write_text("name,sku\nTent,007\n")
    _, [warning] = compute(["lookup(t, x, name)"], {"x": ["007"]}, tables={"t": tmp_path / "a.csv"})
    assert "none of 1 records has a value for 'lookup(t, x, name)'" in warning


def test_a_parquet_table_matches_numbers_by_their_text(tmp_path):
    pq.write_table(pa.table({"sku": [7, None], "price": [1.5, 2.0]}), tmp_path / "a.parquet")
    assert looked_up(tmp_path / "a.parquet", "price") == [None, None, "1.5", None, None]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"sku,name\na,1\na,2\n", "has 'a' more than once"),
        (b"sku,names\na,1\n", "no column 'name'; did you mean 'names'"),
        (b"sku,name\na,Tent, green\n", "line 2"),
        (b'sku,name\na,"Tent\nb,Map\n', "line 2: a quote is never closed"),
        (b"sku,name\na,caf\xe9\n", "UTF-8"),
        (b"", "empty"),
        (b"sku;name\na;7\nb;1,299\n", "'name', line 3: the mark in '1,299' may stand for"),
    ],
)
def test_a_doubtful_table_is_refused(tmp_path, content, message):
    (tmp_path / "a.csv").write_bytes(content)
    with pytest.raises(ConfigError, match=message):
        looked_up(tmp_path / "a.csv")


def test_derived_fields_fill_the_web_columns_and_serve_the_filters():
    agents = [FIREFOX, FIREFOX, "Googlebot/2.1"]
    urls = ["https://a.example/x", "https://a.example/y", "/z"]
    events = pa.table({"k": ["a"] * 3, "t": [1e9, 1e9 + 1, 1e9 + 2], "url": urls, "by": agents})
    fields = {"path": "url_path(url)", "user_agent": '"by"', "bytes": "length(url)"}
    [row] = streamgom.sessions(events, key="k", time="t", fields=fields, skip_bots=True).to_pylist()
    assert (row["entry_page"], row["exit_page"], row["bytes"]) == ("/x", "/y", 38)
