import json
from importlib import resources
from pathlib import Path

import polars as pl
import pytest
from jsonschema import Draft202012Validator

from stream_tpp.engine.results import FIELDS
from stream_tpp.events.batch import Cause
from tests.tables import decoded_messages, records, trades, write


def validator(name):
    schema = json.loads((resources.files("stream_tpp") / f"schemas/{name}.v1.json").read_text())
    Draft202012Validator.check_schema(schema)
    return Draft202012Validator(schema)


def test_every_field_and_cause_is_described():
    properties = validator("result").schema["properties"]
    assert tuple(properties) == FIELDS
    assert all(each["description"] for each in properties.values())
    reason = validator("rejected").schema["properties"]["reason"]
    assert all(cause in reason["description"] for cause in Cause)


@pytest.mark.parametrize("options", [[], ["--horizon", "10s", "--intensities"]])
@pytest.mark.parametrize(
    "table",
    [trades(150), trades(150).select(pl.col("time").cast(pl.Int32).cast(pl.Date))],
    ids=["trades", "tied dates"],
)
def test_results_fit_their_schema(cli, table, options):
    results, schema = records(cli("run", write(table, "in.csv"), *options).out), validator("result")
    assert len(results) == 150
    for result in results:
        schema.validate(result)
        assert all(name in FIELDS or name.startswith("intensity_") for name in result)
    assert not schema.is_valid(results[-1] | {"gap_cdf": 1.5})


def test_rejections_fit_their_schema(cli):
    Path("in.csv").write_text("time,n\n1,1\nx,2\n2,1\n3,3,3\n")
    rejected = records(cli("run", "in.csv", "--id", "n", "--rejected", "-").out)
    rejected += decoded_messages([None, b"\xff" * 200_000]).rejected.to_dicts()
    assert len(rejected) == 5
    for each in rejected:
        validator("rejected").validate(each)
