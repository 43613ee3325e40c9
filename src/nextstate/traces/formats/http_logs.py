"""Recorded HTTP traffic: HAR files, and the cassettes of vcrpy."""

import base64
import gzip
import re
import zlib
from collections.abc import Iterable
from urllib.parse import urlencode, urlsplit

from nextstate.core.types import Json, Trajectory, Turn
from nextstate.http.messages import FORM_TYPE, Request, Response, turn_of
from nextstate.traces.formats.base import BadRecord, LogFormat, first_of

_ASSET_TYPE = re.compile(r"(image|font|audio|video)/|text/css|\S*(javascript|ecmascript|wasm|font|manifest)", re.I)
_ASSET_PATH = re.compile(r"\.(m?js|css|map|png|jpe?g|gif|svg|ico|webp|avif|woff2?|ttf|otf|eot|wasm|mp[34]|webm)$", re.I)
_ASSET_KINDS = ("image", "font", "stylesheet", "style", "script", "media", "manifest", "websocket", "ping", "preflight")


def is_api_call(request: Request, response: Response, kind: str | None = None) -> bool:
    """False for what a browser loads to show a page. `kind` is the browser's own word for the request, if known."""
    url = urlsplit(request.url)
    kind = kind or request.headers.get("sec-fetch-dest")
    media_type = response.headers.get("content-type", "")
    is_preflight = request.method == "OPTIONS" and "access-control-request-method" in request.headers
    if url.scheme not in ("http", "https") or is_preflight or kind in _ASSET_KINDS or response.status == 101:
        return False
    if request.method != "GET" or ("json" in media_type and not url.path.endswith(".map")):
        return True
    # An API's error may be a page too.
    is_page = media_type.startswith("text/html") and (kind in ("document", "iframe") or response.status < 400)
    return not (is_page or _ASSET_TYPE.match(media_type) or _ASSET_PATH.search(url.path))


def _headers(pairs: Iterable[tuple[str, Json]]) -> dict[str, str]:
    headers: dict[str, str] = {}
    for name, value in pairs:
        text = ", ".join(map(str, value)) if isinstance(value, list) else str(value)
        headers[name.lower()] = f"{headers[name.lower()]}, {text}" if name.lower() in headers else text
    return headers


class _Traffic:
    def __init__(self) -> None:
        self._turns: list[Turn] = []
        self._unpaired: list[str] = []
        self._latest: dict[str, Response] = {}

    def add(self, number: int, request: Request, response: Response, kind: str | None, *, lacks_body: bool) -> None:
        if not is_api_call(request, response, kind):
            return
        reason = None
        if response.status == 304:
            # The client showed what it had cached, which is what the server would have sent.
            cached = self._latest.get(request.url)
            if cached and cached.headers.get("etag") == response.headers.get("etag"):
                response = cached
            else:
                reason = "it was answered from a cache that the log does not show"
        elif response.status < 200:
            reason = "it got no response"
        elif lacks_body:
            reason = "the log lacks its response's body. Save the HAR with content"
        if reason:
            self._unpaired.append(
                f"entry {number}: {request.method} {urlsplit(request.url).path} is left out: {reason}"
            )
            return
        if request.method == "GET":
            self._latest[request.url] = response
        self._turns.append(turn_of(request, response))

    def trajectory(self) -> Trajectory:
        if self._unpaired and not self._turns:
            raise BadRecord(self._unpaired[0])
        return Trajectory(tuple(self._turns), unpaired=tuple(self._unpaired))


def _read_har(record: dict[str, Json]) -> Trajectory:
    traffic = _Traffic()
    entries = list(enumerate(record["log"]["entries"], 1))
    # Some tools list the entries in the order in which they ended.
    for number, entry in sorted(entries, key=lambda item: item[1].get("startedDateTime", "")):
        sent, received = entry["request"], entry.get("response") or {}
        headers = _headers((header["name"], header["value"]) for header in sent.get("headers", ()))
        posted = sent.get("postData") or {}
        body = posted.get("text") or urlencode(
            [(part["name"], part.get("value", "")) for part in posted.get("params", ())]
        )
        if body:
            headers.setdefault("content-type", posted.get("mimeType") or FORM_TYPE)
        request = Request(sent["method"].upper(), sent["url"], headers, body.encode(errors="replace"))

        headers = _headers((header["name"], header["value"]) for header in received.get("headers", ()))
        content = received.get("content") or {}
        headers.setdefault("content-type", content.get("mimeType") or "")
        text = content.get("text") or ""
        data = base64.b64decode(text) if content.get("encoding") == "base64" else text.encode(errors="replace")
        response = Response(int(received.get("status") or 0), headers, data)
        length = max(content.get("size") or 0, int(headers.get("content-length") or 0))
        lacks_body = not data and length > 0 and request.method != "HEAD" and response.status not in range(300, 400)
        traffic.add(number, request, response, entry.get("_resourceType"), lacks_body=lacks_body)
    return traffic.trajectory()


def _bytes_of(body: Json) -> bytes:
    if isinstance(body, dict):
        encoded = body.get("base64_string")
        return base64.b64decode(encoded) if encoded else _bytes_of(body.get("string"))
    return body if isinstance(body, bytes) else (body or "").encode(errors="replace")


def _decompressed(body: bytes, encoding: str | None) -> bytes | None:
    """vcrpy stores a body as it travelled, unless it was told to decode it. Returns None if it cannot be decoded."""
    if body.startswith(b"\x1f\x8b"):
        return gzip.decompress(body)
    if encoding == "deflate" and body.startswith(b"\x78"):
        return zlib.decompress(body)
    is_text = body.lstrip()[:1] in (b"", b"{", b"[", b"<")
    return body if encoding not in ("br", "zstd") or is_text else None


def _read_cassette(record: dict[str, Json]) -> Trajectory:
    traffic = _Traffic()
    for number, interaction in enumerate(record["interactions"], 1):
        sent, received = interaction["request"], interaction["response"]
        headers = _headers((sent.get("headers") or {}).items())
        request = Request(sent["method"].upper(), sent["uri"], headers, _bytes_of(sent.get("body")))
        headers = _headers((received.get("headers") or {}).items())
        body = _decompressed(_bytes_of(first_of(received, "body", "content")), headers.get("content-encoding"))
        if body is None:
            raise BadRecord(f"entry {number} is compressed. Record again with decode_compressed_response=True")
        status = first_of(received.get("status"), "code") or received["status_code"]
        traffic.add(number, request, Response(int(status), headers, body), None, lacks_body=False)
    return traffic.trajectory()


def _is_cassette(record: dict[str, Json]) -> bool:
    interactions = record.get("interactions")
    first = interactions[0] if isinstance(interactions, list) and interactions else None
    return first_of(first_of(first, "request"), "uri") is not None


FORMATS = [
    LogFormat("har", lambda record: isinstance(first_of(record.get("log"), "entries"), list), _read_har),
    LogFormat("vcrpy", _is_cassette, _read_cassette),
]
