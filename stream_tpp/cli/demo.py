"""`demo`: the product on a simulated market whose true dynamics are known."""

import contextlib
import tempfile

import click
import polars as pl

from stream_tpp.cli.job import Job
from stream_tpp.cli.options import DemoOptions, ForecastOptions, RunOptions
from stream_tpp.cli.run import run_job
from stream_tpp.cli.views import outlook, show_influence, show_outlook
from stream_tpp.engine.description import describe
from stream_tpp.errors import InputError
from stream_tpp.events.durations import written
from stream_tpp.events.options import EventOptions
from stream_tpp.offline import market


def demonstrate(options: DemoOptions) -> None:
    if options.seed < 0:
        raise InputError(f"--seed must be 0 or more, not {options.seed}.")
    symbol, start, end = market.OUTAGE
    _heading(
        f"Three hours of simulated trades. {symbol}'s feed drops out once, for {end - start} s."
    )
    click.echo("$ stream-tpp run trades.csv --key symbol --mark side --save model.tpp")
    with tempfile.TemporaryDirectory(prefix="stream-tpp-") as folder, contextlib.chdir(folder):
        market.simulated_trades(options.seed).write_csv("trades.csv")
        events = EventOptions(key=("symbol",), mark=("side",))
        job = Job("trades.csv", RunOptions(out="results.parquet"), events)
        run_job(job)
        results, (engine,) = pl.read_parquet("results.parquet"), job.engines

    _heading("The most surprising trades. A score of 3 comes once in 1,000; 6, once in a million.")
    gap = pl.col("time").str.to_datetime(time_zone="UTC").diff().over("key").dt.total_microseconds()
    results = results.with_columns(gap=gap / 1e6, due=pl.col("wait_q50").shift().over("key"))
    for row in results.filter("warm").sort("score", descending=True).head(3).iter_rows(named=True):
        click.echo(
            f"  score {row['score']:5.1f}  {row['time'][11:19]}  {row['key']} {row['mark']:4}"
            f"  came after {written(row['gap'])}, was due in {written(row['due'])}"
        )

    _heading("What it learned, untuned: how many trades each trade sets off.")
    click.echo(f"$ stream-tpp inspect model.tpp --key {symbol}")
    show_influence(describe([engine], symbol))
    truth = "; ".join(
        f"{side} {row[0]:.2f} per buy and {row[1]:.2f} per sell"
        for side, row in zip(market.SIDES, market.ADJACENCY, strict=True)
    )
    click.echo(f"The truth: {truth}; lasting {written(market.REACTION_SECONDS)}.")

    _heading("What comes next.")
    click.echo(f"$ stream-tpp forecast model.tpp --key {symbol} --horizon 1min")
    show_outlook(outlook([engine], symbol, ForecastOptions(horizon="1min")))
    _heading("Now try your own: stream-tpp run FILE --time COLUMN --out results.csv")


def _heading(text: str) -> None:
    click.secho(f"\n{text}", bold=True)
