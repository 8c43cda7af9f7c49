"""The settings for reaching Kafka, and for a group of workers."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Literal

from stream_tpp.errors import InputError
from stream_tpp.events.durations import seconds
from stream_tpp.settings import Help

DEFAULT_GROUP = "stream-tpp"
_LONGEST_COMMIT_INTERVAL = 5.0


@dataclass(frozen=True)
class ClientOptions:
    client: Annotated[
        Literal["kafka-python", "confluent"] | None,
        Help("", "The Kafka client (default: confluent, if installed)."),
    ] = None
    security_protocol: Annotated[
        Literal["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"] | None,
        Help("", "Default: SASL_SSL with a username, SSL with a certificate, else PLAINTEXT."),
    ] = None
    ssl_ca_file: Annotated[
        str | None, Help("FILE", "PEM certificates to trust (default: the system's).")
    ] = None
    ssl_cert_file: Annotated[str | None, Help("FILE", "This client's PEM certificate.")] = None
    ssl_key_file: Annotated[str | None, Help("FILE", "Its PEM private key.")] = None
    sasl_mechanism: Annotated[
        Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"], Help("", "How to log in.")
    ] = "PLAIN"
    sasl_username: Annotated[str | None, Help("NAME", "Who to log in as.")] = None
    sasl_password: Annotated[
        str | None, Help("SECRET", "Best given as STREAM_TPP_SASL_PASSWORD: flags show in ps.")
    ] = field(default=None, repr=False)

    def __post_init__(self) -> None:
        credentials = [bool(self.sasl_username), bool(self.sasl_password)]
        if credentials != [self.logs_in] * 2:
            raise InputError(
                "SASL needs --sasl-username and STREAM_TPP_SASL_PASSWORD, and a "
                "--security-protocol, if given, of SASL_SSL or SASL_PLAINTEXT."
            )
        if bool(self.ssl_cert_file) != bool(self.ssl_key_file):
            raise InputError("--ssl-cert-file and --ssl-key-file go together.")
        for name in filter(None, (self.ssl_ca_file, self.ssl_cert_file, self.ssl_key_file)):
            if not self.protocol.endswith("SSL"):
                raise InputError(f"{name} would not be used: the protocol is {self.protocol}.")
            if not Path(name).is_file():
                raise InputError(f"There is no certificate or key file {name}.")

    @property
    def protocol(self) -> str:
        certified = "SSL" if self.ssl_ca_file or self.ssl_cert_file else "PLAINTEXT"
        return self.security_protocol or ("SASL_SSL" if self.sasl_username else certified)

    @property
    def logs_in(self) -> bool:
        return self.protocol.startswith("SASL")


@dataclass(frozen=True)
class GroupName:
    group: Annotated[str, Help("NAME", "Workers of one group share a topic and its state.")] = (
        DEFAULT_GROUP
    )

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[A-Za-z0-9._-]{1,100}", self.group):
            raise InputError(
                "--group becomes part of topic names, so it may hold only letters, digits, dots, "
                "hyphens and underscores."
            )


@dataclass(frozen=True)
class GroupOptions(GroupName):
    start: Annotated[
        str,
        Help("earliest|latest|TIME", "Where a new group starts, by Kafka's timestamps.", "from"),
    ] = "earliest"
    stop_at_end: Annotated[bool, Help("", "Exit once the group has reached the topic's end.")] = (
        False
    )
    commit_interval: Annotated[str, Help("DURATION", "Time between transactions.")] = "100ms"
    rekey: Annotated[bool, Help("", "Re-key, even if the topic seems partitioned by key.")] = False
    relearn: Annotated[
        bool, Help("", "If the stored state no longer fits the settings, learn it again.")
    ] = False
    accept_gap: Annotated[
        bool, Help("", "Go on although input has left the topic's retention unread.")
    ] = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.commit_seconds > _LONGEST_COMMIT_INTERVAL:
            raise InputError(f"--commit-interval must be at most {_LONGEST_COMMIT_INTERVAL:g}s.")

    @property
    def commit_seconds(self) -> float:
        return seconds(self.commit_interval, "--commit-interval")
