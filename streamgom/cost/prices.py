"""Seconds for each unit of work in a store: built in, or fitted to timings of the store itself."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from streamgom.cost.work import Work

_FITTING_ROUNDS = 300


@dataclass(frozen=True)
class Prices:
    write: Work
    read: Work
    #: Opening the store, which `query` does for each read.
    connect: float = 0
    calibrated: bool = False


# Round figures for a local SSD, and for a bucket or a cluster on the same network.
_PARQUET = Prices(
    Work(calls=1e-3, opens=2e-3, entries=5e-5, stored=2e-9, coded=2e-9, values=3e-8, codec=1),
    Work(2e-4, 2e-4, seeks=1e-4, entries=3e-6, stored=1e-9, coded=5e-10, values=5e-9, codec=1),
    connect=3e-4,
)
_AVRO = Prices(
    Work(calls=1e-3, opens=2e-3, stored=2e-9, coded=3e-9, values=1e-6),
    Work(calls=2e-4, opens=5e-4, stored=1e-9, coded=3e-9, values=6e-7),
    connect=3e-4,
)
_CASSANDRA = Prices(
    Work(calls=2e-3, opens=5e-4, stored=2e-9, coded=1e-8, values=2e-7),
    Work(calls=1e-3, opens=1e-3, seeks=1e-4, stored=2e-9, coded=1e-8, values=5e-7),
    connect=0.1,
)


# A put commits to the catalog, and a read asks the catalog and the manifests for its files.
_ICEBERG = Prices(
    _PARQUET.write._replace(calls=0.03), _PARQUET.read._replace(calls=5e-3), connect=0.02
)


def _in_a_bucket(prices: Prices) -> Prices:
    return Prices(
        prices.write._replace(opens=0.05, stored=1e-8),
        prices.read._replace(calls=0.04, opens=0.04, seeks=0.02, stored=1e-8),
        connect=0.05,
    )


BUILT_IN = {
    "parquet": _PARQUET,
    "avro": _AVRO,
    "cassandra": _CASSANDRA,
    "iceberg": _ICEBERG,
    "parquet-s3": _in_a_bucket(_PARQUET),
    "avro-s3": _in_a_bucket(_AVRO),
}


def fit(timings: Sequence[tuple[Work, float]], guess: Work) -> Work:
    """The prices that explain the timings best, in relative error.

    Each round scales a price by how far off the operations are in which it weighs. So none turns
    negative, and prices that the timings cannot tell apart keep the guess's proportions.
    """
    work = np.array([amounts for amounts, _ in timings])
    seconds = np.array([taken for _, taken in timings])
    prices = np.array(guess)
    used = work.any(axis=0)
    for _ in range(_FITTING_ROUNDS):
        predicted = work @ prices
        weights = work[:, used] / predicted[:, None]
        prices[used] *= np.exp(np.log(seconds / predicted) @ weights / weights.sum(axis=0))
    return Work(*prices.tolist())
