"""A real Apache Kafka broker on free loopback ports, for tests and benchmarks."""

import os
import shutil
import socket
import subprocess
import time

import pytest

from tests import ROOT

USER, PASSWORD = "worker", "s3cret-of-the-test-broker"


def skip_without(*programs):
    if missing := [each for each in programs if not shutil.which(each)]:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(
            f"needs {' and '.join(missing)} on the PATH"
        )


def skip_without_java():
    skip_without("java", "mvn")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def wait_for(condition, seconds=90, pause=0.1):
    deadline = time.monotonic() + seconds
    while not (answer := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(pause)
    return answer


class Broker:
    """A `secure` one also has a SASL_SSL listener, and one that asks for a client certificate."""

    def __init__(self, folder, secure=False):
        self.folder, self.secure = folder, secure
        self.port, self.sasl_port, self.tls_port = free_port(), free_port(), free_port()
        self.servers = f"127.0.0.1:{self.port}"
        self.certificate, self.key = folder / "certificate.pem", folder / "key.pem"
        self._command = [
            ROOT / "scripts/kafka",
            "--port",
            str(self.port),
            "--data",
            folder / "data",
        ]

    def __enter__(self):
        subprocess.run([ROOT / "scripts/kafka", "--fetch-only"], check=True)
        if self.secure:
            self._command += ["--properties", self._security()]
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()

    def url(self, topic):
        return f"kafka://{self.servers}/{topic}"

    def start(self):
        with (self.folder / "broker.log").open("a") as log:
            self._process = subprocess.Popen(self._command, stdout=log, stderr=log)
        wait_for(self._answers, 180)

    def kill(self):
        self._process.terminate()
        self._process.wait()

    def _answers(self):
        from confluent_kafka import KafkaException
        from confluent_kafka.admin import AdminClient

        assert self._process.poll() is None, (self.folder / "broker.log").read_text()
        try:
            admin = AdminClient({"bootstrap.servers": self.servers, "log_level": 0})
            return bool(admin.list_topics(timeout=1).brokers)
        except KafkaException:
            return False

    def _security(self):
        request = [
            "openssl",
            "req",
            "-x509",
            "-newkey",
            "rsa:2048",
            "-nodes",
            "-days",
            "2",
            "-subj",
            "/CN=127.0.0.1",
        ]
        request += ["-addext", "subjectAltName=IP:127.0.0.1"]
        request += ["-keyout", self.key, "-out", self.certificate]
        subprocess.run(request, check=True, capture_output=True)
        keystore = self.folder / "keystore.pem"
        keystore.write_text(self.key.read_text() + self.certificate.read_text())
        modules = "org.apache.kafka.common.security"
        login = f'{modules}.plain.PlainLoginModule required user_{USER}="{PASSWORD}";'
        scram = f"{modules}.scram.ScramLoginModule required;"
        properties = {
            "extra.listeners": (
                f"SASL_SSL://127.0.0.1:{self.sasl_port},SSL://127.0.0.1:{self.tls_port}"
            ),
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": keystore,
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": self.certificate,
            "listener.name.ssl.ssl.client.auth": "required",
            "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512",
            "listener.name.sasl_ssl.plain.sasl.jaas.config": login,
            "listener.name.sasl_ssl.scram-sha-256.sasl.jaas.config": scram,
            "listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config": scram,
        }
        path = self.folder / "security.properties"
        path.write_text("".join(f"{name}={value}\n" for name, value in properties.items()))
        return path
