"""Small tables of events, and ways into and out of the formats that hold them."""

import bz2
import gzip
import json
import lzma
import zipfile
from pathlib import Path

import numpy as np
import polars as pl

from stream_tpp.events.decoder import Decoder
from stream_tpp.events.messages import message_records
from stream_tpp.events.options import EventOptions
from stream_tpp.events.tables import offsets, table_records

COMPRESSIONS = {".gz": gzip, ".xz": lzma, ".bz2": bz2}


def trades(count=600, seed=0):
    """Clustered events of three keys and two marks, at distinct times that floats hold exactly."""
    random = np.random.default_rng(seed)
    gaps = random.exponential(np.where(random.random(count) < 0.5, 20, 2000)).astype(int) + 1
    return pl.DataFrame(
        {
            "time": (2 * gaps.cumsum() + 1) / 2048,
            "key": random.choice(["ACME", "BOLT", "CORE"], count),
            "mark": random.choice(["buy", "sell"], count),
        }
    )


def shuffled_within(table, lateness, seed=0):
    delays = np.random.default_rng(seed).uniform(0, lateness, table.height)
    return table[np.argsort(table["time"].to_numpy() + delays)]


def write(table, name):
    path = Path(name)
    if path.suffix == ".parquet":
        table.write_parquet(path)
        return name
    text = (table.write_csv() if ".csv" in path.suffixes else table.write_ndjson()).encode()
    if path.suffix == ".zip":
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr(path.stem, text)
    else:
        compression = COMPRESSIONS.get(path.suffix)
        path.write_bytes(compression.compress(text) if compression else text)
    return name


def unpacked(name):
    path = Path(name)
    compression = COMPRESSIONS.get(path.suffix)
    return compression.decompress(path.read_bytes()) if compression else path.read_bytes()


def read(name):
    path = Path(name)
    if path.suffix == ".parquet":
        return pl.read_parquet(path)
    reader = pl.read_csv if ".csv" in path.suffixes else pl.read_ndjson
    return reader(unpacked(name), infer_schema_length=None)


def records(text):
    """Strictly: NaN and infinity are not JSON."""

    def refuse(constant):
        raise ValueError(constant)

    return [json.loads(line, parse_constant=refuse) for line in text.split("\n") if line]


def decoded(columns, **options):
    return Decoder(EventOptions(**options)).decode(table_records(pl.DataFrame(columns), 0))


def decoded_messages(messages, **options):
    decoder = Decoder(EventOptions(**options))
    return decoder.decode(message_records(messages, offsets(0, len(messages)), decoder))


def random_cuts(count, seed, pieces=12):
    """Slices that cover `count` rows. Some may be empty."""
    edges = [0, *sorted(np.random.default_rng(seed).integers(0, count, pieces).tolist()), count]
    return list(map(slice, edges[:-1], edges[1:]))
