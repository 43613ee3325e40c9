"""Recorded HTTP traffic: HAR files, and the cassettes of vcrpy."""

import base64
import gzip
import re
import zlib
from collections.abc import Iterable
from urllib.parse import urlencode, urlsplit

from nextstate.core.types import Json, Trajectory, Turn
from nextstate.core.values import parse_or_text
from nextstate.http.credentials import credentials_in, redacted
from nextstate.http.messages import FORM_TYPE, Request, Response, turn_of
from nextstate.traces.formats.base import BadRecord, LogFormat, first_of

_ASSET_TYPE = re.compile(r"(image|font|audio|video)/|text/css|\S*(javascript|ecmascript|wasm|font|manifest)", re.I)
_ASSET_PATH = re.compile(r"\.(m?js|css|map|png|jpe?g|gif|svg|ico|webp|avif|woff2?|ttf|otf|eot|wasm|mp[34]|webm)$", re.I)
_ASSET_KINDS = ("image", "font", "stylesheet", "style", "script", "media", "manifest", "websocket", "ping", "preflight")
_SCRIPTED_KINDS = ("fetch", "xhr", "empty")
_READS = ("GET", "HEAD", "OPTIONS")


def is_api_call(request: Request, response: Response, kind: str | None = None) -> bool:
    """False for what a browser loads to show a page. `kind` is the browser's own word for the request, if known."""
    url = urlsplit(request.url)
    kind = kind or request.headers.get("sec-fetch-dest")
    media_type = response.headers.get("content-type", "")
    is_preflight = request.method == "OPTIONS" and "access-control-request-method" in request.headers
    if url.scheme not in ("http", "https") or is_preflight or kind in _ASSET_KINDS or response.status == 101:
        return False
    is_browser = kind is not None or request.headers.get("user-agent", "Mozilla").startswith("Mozilla")
    if request.method != "GET" or not is_browser or ("json" in media_type and not url.path.endswith(".map")):
        return True
    if _ASSET_PATH.search(url.path):
        return False
    # An API's error may be a page too.
    is_page = media_type.startswith("text/html") and (kind in ("document", "iframe") or response.status < 400)
    return not (is_page or (kind not in _SCRIPTED_KINDS and _ASSET_TYPE.match(media_type)))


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
        self._credentials: set[str] = set()
        self._latest: dict[str, Response] = {}
        self._hosts_with_a_lost_write: set[str] = set()

    def add(self, number: int, request: Request, response: Response, kind: str | None, flaw: str | None) -> None:
        """`flaw` says what the log lacks of this entry, if anything."""
        self._credentials |= credentials_in(request.url, request.headers)
        if not is_api_call(request, response, kind):
            return
        url = urlsplit(request.url)
        if response.status == 304:
            # The client showed what it had cached, which is what the server would have sent.
            cached = self._latest.get(request.url)
            if cached and cached.headers.get("etag") == response.headers.get("etag"):
                response = cached
            else:
                flaw = "it was answered from a cache that the log does not show"
        elif response.status < 200:
            flaw = "it got no response"
        if url.netloc in self._hosts_with_a_lost_write:
            # Its reply may show that write, and would pass for the state at the start.
            flaw = flaw or "it follows a write that is left out"
        if flaw:
            self._unpaired.append(f"entry {number}, a {request.method} request, is left out: {flaw}")
            if request.method not in _READS:
                self._hosts_with_a_lost_write.add(url.netloc)
            return
        if request.method == "GET":
            self._latest[request.url] = response
        self._turns.append(turn_of(request, response))

    def trajectory(self) -> Trajectory:
        if not self._turns:
            raise BadRecord(self._unpaired[0] if self._unpaired else "it holds no call of an API, only pages or assets")
        return Trajectory(tuple(redacted(self._turns, self._credentials)), unpaired=tuple(self._unpaired))


def _read_har(record: dict[str, Json]) -> Trajectory:
    traffic = _Traffic()
    entries = list(enumerate(record["log"]["entries"], 1))
    # Some tools list the entries in the order in which they ended.
    for number, entry in sorted(entries, key=lambda item: item[1].get("startedDateTime") or ""):
        # What the browser took from its cache never reached the server, and may be out of date.
        if not entry.get("_fromCache"):
            request = _har_request(entry["request"])
            response = _har_response(entry.get("response") or {})
            traffic.add(number, request, response, entry.get("_resourceType"), _flaw_in(entry, request, response))
    return traffic.trajectory()


def _har_headers(message: Json) -> dict[str, str]:
    return _headers((header["name"], header.get("value", "")) for header in message.get("headers") or ())


def _har_request(sent: Json) -> Request:
    headers = _har_headers(sent)
    posted = sent.get("postData") or {}
    body = posted.get("text") or ""
    if not body and posted.get("params"):
        body = urlencode([(part["name"], part.get("value", "")) for part in posted["params"]])
        headers["content-type"] = FORM_TYPE
    headers.setdefault("content-type", posted.get("mimeType") or "")
    return Request(sent["method"].upper(), sent["url"], headers, body.encode(errors="replace"))


def _har_response(received: Json) -> Response:
    headers = _har_headers(received)
    content = received.get("content") or {}
    headers.setdefault("content-type", content.get("mimeType") or "")
    text = content.get("text") or ""
    if "location" in headers and headers.get("content-length") == "0":
        text = ""  # Firefox gives a redirect the body of its target.
    body = base64.b64decode(text) if content.get("encoding") == "base64" else text.encode(errors="replace")
    return Response(int(received.get("status") or 0), headers, body)


def _flaw_in(entry: Json, request: Request, response: Response) -> str | None:
    if not request.body and request.headers.get("content-length", "0") != "0":
        return "the log lacks its body"
    if request.method == "HEAD" or response.status in (204, *range(300, 400)):
        return None
    size = int(first_of(first_of(entry.get("response"), "content"), "size") or 0)
    is_json = "json" in response.headers["content-type"]
    # Chromium gives the size -1 to a body that it did not keep.
    has_content = size > 0 or response.headers.get("content-length", "1" if is_json and size else "0") != "0"
    if has_content and not response.body:
        return "the log lacks its response's body. Save the HAR with its content embedded"
    if is_json and len(response.body) < size and isinstance(parse_or_text(response.body.decode(errors="replace")), str):
        return "the browser cut its response's body short"
    return None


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
        traffic.add(number, request, Response(int(status), headers, body), None, None)
    return traffic.trajectory()


def _is_cassette(record: dict[str, Json]) -> bool:
    interactions = record.get("interactions")
    first = interactions[0] if isinstance(interactions, list) and interactions else None
    return first_of(first_of(first, "request"), "uri") is not None


FORMATS = [
    LogFormat(
        "har", lambda record: isinstance(first_of(record.get("log"), "entries"), list), _read_har, marks=("log",)
    ),
    LogFormat("vcrpy", _is_cassette, _read_cassette, marks=("interactions",)),
]
