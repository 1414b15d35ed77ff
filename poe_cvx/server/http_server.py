"""A uvicorn server on a pre-bound socket, and the Host header values that it should accept."""

import os
import socket
from ipaddress import ip_address
from typing import Self

import psutil
import uvicorn
from starlette.types import ASGIApp

from poe_cvx.common.errors import InputError, Parameter

LOOPBACK_HOSTS = ("localhost", "127.0.0.1", "[::1]")
MAX_HEADER_BYTES = 64 * 2**10


def list_network_addresses(family: socket.AddressFamily) -> list[str]:
    """Return the addresses of `family` at which other computers can reach this one, or "localhost" if it has none."""
    active_interfaces = {name for name, status in psutil.net_if_stats().items() if status.isup}
    addresses = [
        ip_address(entry.address)
        for name, entries in psutil.net_if_addrs().items()
        for entry in entries
        if name in active_interfaces and entry.family == family
    ]
    return [str(address) for address in addresses if not (address.is_loopback or address.is_link_local)] or [
        "localhost"
    ]


class HttpServer:
    def __init__(self, host: str = "127.0.0.1", port: int = 8000) -> None:
        try:
            family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
            self._socket = socket.create_server(address, family=family)
        except (socket.gaierror, UnicodeError) as error:
            raise InputError(
                f"cannot resolve host {host!r}; set ", Parameter("host"), " to an address of this machine"
            ) from error
        except OSError as error:
            cause = os.strerror(error.errno or 0).lower()
            raise InputError(
                f"cannot listen on {host} port {port}: {cause}; choose another ",
                Parameter("port"),
                " or ",
                Parameter("host"),
            ) from error
        # asyncio leaves Nagle's algorithm enabled on such a socket, which would delay each response by 40 ms.
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        bound_address, port = self._socket.getsockname()[:2]
        hosts = list_network_addresses(family) if ip_address(bound_address).is_unspecified else [host]
        url_hosts = [f"[{name}]" if ":" in name else name for name in hosts]
        self.url, *self.alternative_urls = (f"http://{name}:{port}/" for name in url_hosts)
        self.is_loopback = ip_address(bound_address).is_loopback
        # DNS rebinding can point another site's name at loopback; only the Host header reveals it.
        self.allowed_hosts = (*LOOPBACK_HOSTS, *url_hosts) if self.is_loopback else ("*",)
        config = uvicorn.Config(
            "",
            http="h11",
            h11_max_incomplete_event_size=MAX_HEADER_BYTES,
            log_level="warning",
            server_header=False,
            timeout_graceful_shutdown=1,  # a paused audio player keeps its connection open
        )
        self._uvicorn = uvicorn.Server(config)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._socket.close()

    def run(self, app: ASGIApp) -> None:
        """Serve `app` until `stop` is called or the process is interrupted."""
        self._uvicorn.config.app = app
        self._uvicorn.run([self._socket])

    def stop(self) -> None:
        self._uvicorn.should_exit = True
