"""A keep-alive HTTP client that does as little as it can, so that timings are those of the server."""

import http.client
import json
from urllib.parse import urlsplit


class Client:
    def __init__(self, base_url: str, token: str):
        url = urlsplit(base_url)
        self._base_path = url.path
        self._connection = http.client.HTTPConnection(url.netloc, timeout=60)
        self._headers = {
            "Authorization": f"token {token}",
            "Content-Type": "application/json",
            "Accept": "application/json",
        }

    def send(self, method: str, path: str, body: bytes = b"") -> tuple[int, bytes]:
        self._connection.request(method, self._base_path + path, body or None, self._headers)
        response = self._connection.getresponse()
        return response.status, response.read()

    def expect_success(self, method: str, path: str, fields: dict | None = None) -> bytes:
        body = b"" if fields is None else json.dumps(fields).encode()
        status, reply = self.send(method, path, body)
        if status >= 300:
            raise SystemExit(f"{method} {path} was answered with {status}: {reply[:300]!r}")
        return reply

    def close(self) -> None:
        self._connection.close()
