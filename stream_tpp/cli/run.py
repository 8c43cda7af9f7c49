"""`run`: the part that all sources share."""

import logging

from stream_tpp.cli.job import Job
from stream_tpp.cli.run_group import run_group
from stream_tpp.cli.run_stream import run_stream
from stream_tpp.serve.http import Server
from stream_tpp.transport.locations import Topic

_log = logging.getLogger(__name__)


def run_job(job: Job) -> None:
    with job.resources:
        if job.options.http:
            server = Server(job.options.http, job.metrics.registry, job.health)
            job.resources.callback(server.close)
            _log.info("Metrics are at %s/metrics", server.url)
        if isinstance(job.source, Topic):
            run_group(job, job.source)
        else:
            run_stream(job)
