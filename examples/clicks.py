"""Write a made-up clickstream, as Segment exports one: `python -m examples.clicks clicks.jsonl`."""

import argparse
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from examples.traffic import join, seconds, write_lines
from examples.visits import generate
from examples.website import ASSETS, ORIGIN

_TRACKED = ("/products/", "/cart", "/checkout/confirm")
_CAMPAIGNS = ["?utm_campaign=spring+sale", "?utm_source=mail&utm_campaign=news", ""]


def click_lines(batch: pa.RecordBatch, retried: float = 0) -> pa.Array:
    """Each request as an event. A share of them is sent twice, as after a lost reply."""
    times, path = batch["time"].cast(pa.int64()).to_numpy(), batch["path"]
    random = np.random.default_rng(times[0])
    visitor = pc.replace_substring(batch["client"], ".", "-")
    is_product, is_cart, is_order = (pc.starts_with(path, start) for start in _TRACKED)
    # A request for one of a page's assets stands for a click on that page.
    is_click = pc.is_in(path, pa.array(ASSETS))
    page = pc.if_else(is_click, batch["referrer"], join(ORIGIN, path))
    is_entry = pc.invert(pc.starts_with(batch["referrer"].fill_null(""), ORIGIN))
    campaign = pa.array(_CAMPAIGNS).take(random.choice(3, len(times), p=[0.1, 0.1, 0.8]))
    has_no_query = pc.invert(pc.match_substring(page, "?"))
    page = join(page, pc.if_else(pc.and_(is_entry, has_no_query), campaign, ""))

    sku = join('"sku":"', pc.replace_substring_regex(path, "^.*/", ""), '"')
    cents = random.integers(500, 40_000, len(times))
    money = join(_digits(cents // 100), ".", pc.utf8_lpad(_digits(cents % 100), 2, "0"))
    kinds = [
        (
            is_product,
            join('"track","event":"Product Viewed","properties":{', sku, ',"price":', money),
        ),
        (is_cart, join('"track","event":"Product Added","properties":{"price":', money)),
        (is_order, join('"track","event":"Order Completed","properties":{"revenue":', money)),
        (is_click, join('"track","event":"Element Clicked","properties":{"element":"', path, '"')),
    ]
    kind = join('"page","properties":{"path":"', path, '"')
    for is_such, text in kinds:
        kind = pc.if_else(is_such, text, kind)
    # People sign in to pay.
    user = pc.if_else(pc.match_substring(page, "/checkout"), join('"u-', visitor, '"'), "null")
    lines = join(
        *('{"messageId":"m-', _digits(times), '","anonymousId":"a-', visitor, '","userId":', user),
        seconds(batch, ',"timestamp":"%Y-%m-%dT%H:%M:%S.'),
        *(pc.utf8_lpad(_digits(times % 1000), 3, "0"), 'Z","type":', kind),
        *('},"context":{"page":{"url":"', page, '"},"userAgent":"', batch["user_agent"], '"}}\n'),
    )
    return lines.take(np.repeat(np.arange(len(times)), 1 + (random.random(len(times)) < retried)))


def write(path: Path, batches: Iterable[pa.RecordBatch], retried: float = 0) -> Path:
    return write_lines(path, (click_lines(batch, retried) for batch in batches))


def _digits(numbers: np.typing.NDArray[np.int64]) -> pa.Array:
    return pa.array(numbers).cast(pa.string())


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m examples.clicks", description=__doc__)
    parser.add_argument("out", type=Path, help="the file to write")
    parser.add_argument("--events", type=int, default=50_000, help="how many (%(default)s)")
    given = parser.parse_args()
    if given.events < 1:
        parser.error("--events must be 1 or more")
    write(given.out, generate(given.events), retried=0.01)


if __name__ == "__main__":
    main()
