"""Which events to leave out: by a condition, or for being a crawler's or a static asset."""

import operator
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamgom.config.input import Condition, InputSettings
from streamgom.errors import ConfigError
from streamgom.formats.times import read_time
from streamgom.model.arrays import as_numpy, plain, strings, valid_mask
from streamgom.model.events import TIME, Field, Mask

ASSET_SUFFIXES = (
    *("css", "js", "mjs", "map", "wasm", "webmanifest"),
    *("png", "jpg", "jpeg", "gif", "ico", "svg", "webp", "avif", "bmp", "xbm"),
    *("woff", "woff2", "ttf", "otf", "eot"),
)
_ASSET = rf"(?i)^[^?#]*\.(?:{'|'.join(ASSET_SUFFIXES)})(?:[?#]|$)"
_NUMBER = re.compile(r"[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?")
_ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_TEXT_ORDERINGS = {"<": "less", "<=": "less_equal", ">": "greater", ">=": "greater_equal"}
_MOST_REMEMBERED_AGENTS = 50_000

Test = Callable[[pa.Array], Mask]


@dataclass(frozen=True)
class Filter:
    #: `None` for the event's time.
    field: Field | None
    #: True for the values that stay. What it says of a null does not count.
    test: Test
    #: Whether an event stays when it lacks the field.
    keeps_missing: bool


def filters_of(settings: InputSettings) -> list[Filter]:
    filters = [
        _condition(f"?{number}", Condition.parse(text), settings)
        for number, text in enumerate(settings.where)
    ]
    if settings.skip_assets:
        filters.append(Filter(Field("?asset", pa.string(), "path"), _search(_ASSET, False), True))
    if settings.skip_bots:
        filters.append(Filter(Field("?bot", pa.string(), "user_agent"), _Humans(), True))
    return filters


def passing(filters: Sequence[Filter], columns: Mapping[str, pa.Array], rows: int) -> Mask:
    """True for the rows that stay. A column that is not there counts as null."""
    stays = np.ones(rows, bool)
    for each in filters:
        values = columns.get(each.field.name if each.field else TIME)
        if values is None:
            stays &= each.keeps_missing
            continue
        stays &= _verdicts(each, values)
    return stays


def _verdicts(rule: Filter, values: pa.Array) -> Mask:
    """Text that is in a dictionary is tested there, once for each entry."""
    if isinstance(values, pa.DictionaryArray) and 0 < len(values.dictionary) <= len(values):
        valid, of_entries = valid_mask(values.indices), _verdicts(rule, values.dictionary)
        return np.where(valid, of_entries[as_numpy(values.indices) * valid], rule.keeps_missing)
    values = plain(values)
    return np.where(valid_mask(values), rule.test(values), rule.keeps_missing)


def _condition(name: str, condition: Condition, settings: InputSettings) -> Filter:
    source, sign, value = condition
    text = Field(name, pa.string(), source)
    if sign in ("=", "!="):
        absent = value in ("", "-")
        test = partial(_compare, "equal" if sign == "=" else "not_equal", value)
        return Filter(text, test, absent == (sign == "="))
    if sign in ("~", "!~"):
        return Filter(text, _search(value, sign == "~"), sign == "!~")
    compare = _ORDERINGS[sign]
    if source in ("time", settings.time):
        if (moment := read_time(value, settings.time_format, settings.timezone)) is None:
            raise ConfigError(f"where: {value!r} is not a time; write one like 2026-01-31T09:00")
        return Filter(None, lambda times: compare(as_numpy(times), moment), False)
    if _NUMBER.fullmatch(value):
        number = Field(name, pa.float64(), source)
        return Filter(number, lambda values: compare(as_numpy(values), float(value)), False)
    return Filter(text, partial(_compare, _TEXT_ORDERINGS[sign], value), False)


def _compare(function: str, value: str, values: pa.Array) -> Mask:
    return _as_mask(pc.call_function(function, [values, strings([value])[0]]))


def _search(pattern: str, wanted: bool) -> Test:
    def test(values: pa.Array) -> Mask:
        return np.asarray(_as_mask(pc.match_substring_regex(values, pattern)) == wanted)

    try:
        test(strings([""]))
    except pa.ArrowInvalid as error:
        raise ConfigError(f"where: {pattern!r}: {error}") from None
    return test


def _as_mask(flags: pa.Array) -> Mask:
    return as_numpy(flags.cast(pa.uint8())).astype(bool)


class _Humans:
    """The list of crawlers is slow to search and agents repeat, so verdicts are remembered."""

    def __init__(self) -> None:
        #: By the agent's hash, as an agent may be as long as a line.
        self._verdicts: dict[int, bool] = {}

    def __call__(self, agents: pa.Array) -> Mask:
        encoded = agents.dictionary_encode(null_encoding="encode")
        if len(self._verdicts) > _MOST_REMEMBERED_AGENTS:
            self._verdicts = {}
        verdicts = self._verdicts
        distinct = [agent or "" for agent in encoded.dictionary.to_pylist()]
        if new := [agent for agent in distinct if hash(agent) not in verdicts]:
            crawlers = _as_mask(pc.match_substring_regex(strings(new), _crawler_pattern()))
            verdicts.update(zip(map(hash, new), (~crawlers).tolist(), strict=True))
        humans = np.array([verdicts[hash(agent)] for agent in distinct], bool)
        return np.asarray(humans[as_numpy(encoded.indices)])


@cache
def _crawler_pattern() -> str:
    from crawleruseragents import CRAWLER_USER_AGENTS_DATA

    return "|".join(f"(?:{crawler['pattern']})" for crawler in CRAWLER_USER_AGENTS_DATA)
