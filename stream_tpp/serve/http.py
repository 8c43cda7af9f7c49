"""`/metrics`, `/healthz` and `/readyz`, from a background thread."""

import socket
import threading
import time
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, CollectorRegistry, generate_latest

from stream_tpp.errors import InputError

_STUCK_SECONDS = 300


class Health:
    """Alive while the main loop keeps turning; ready while it can take events."""

    def __init__(self) -> None:
        self.ready = False
        self.beat()

    def beat(self) -> None:
        self._last_beat = time.monotonic()

    @property
    def alive(self) -> bool:
        return time.monotonic() - self._last_beat < _STUCK_SECONDS


def parse_address(text: str) -> tuple[str, int]:
    """HOST:PORT. Without a host, loopback."""
    host, _, port = text.rpartition(":")
    if not (port.isascii() and port.isdigit() and int(port) < 65_536):
        raise InputError(f'--http must be HOST:PORT, or a port alone for loopback, not "{text}".')
    return host.strip("[]") or "127.0.0.1", int(port)


class Server(ThreadingHTTPServer):
    def __init__(self, address: str, registry: CollectorRegistry, health: Health) -> None:
        host, port = parse_address(address)
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        self.registry, self.health = registry, health
        try:
            super().__init__((host, port), _Handler)
        except OSError as error:
            raise InputError(f"--http cannot listen on {host}:{port}: {error.strerror}.") from None
        self.url = f"http://{f'[{host}]' if ':' in host else host}:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def close(self) -> None:
        self.shutdown()
        self.server_close()

    def handle_error(self, request: Any, client_address: Any) -> None:
        """A client that hangs up is no news."""


class _Handler(BaseHTTPRequestHandler):
    server: Server
    timeout = 10

    def do_GET(self) -> None:
        path, health = self.path.partition("?")[0], self.server.health
        if path == "/metrics":
            self._reply(
                HTTPStatus.OK, generate_latest(self.server.registry), CONTENT_TYPE_PLAIN_0_0_4
            )
        elif path in ("/healthz", "/readyz"):
            well = health.alive and (health.ready or path == "/healthz")
            status = HTTPStatus.OK if well else HTTPStatus.SERVICE_UNAVAILABLE
            self._reply(status, f"{status.phrase}\n".encode())
        else:
            self._reply(HTTPStatus.NOT_FOUND, b"There are /metrics, /healthz and /readyz.\n")

    def _reply(self, status: HTTPStatus, body: bytes, kind: str = "text/plain") -> None:
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("X-Content-Type-Options", "nosniff")
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *arguments: Any) -> None:
        """Probes and scrapes would drown the log."""
