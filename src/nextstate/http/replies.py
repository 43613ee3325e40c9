"""The reply of an operation, and the response that sends it.

A reply is a JSON object with `status`, and as needed `headers`, `links`, and one of `body` (JSON), `text` and
`body_base64`.
"""

import base64
import re
from urllib.parse import parse_qs, urlencode, urlsplit

from nextstate.core.types import Json
from nextstate.core.values import parse_or_text
from nextstate.http.messages import BASE_URL, ETAGS, JSON_TYPE, Request, Response, json_text
from nextstate.http.operations import Operation, spelled

_KEYS = {"status", "headers", "links", "body", "text", "body_base64"}
_HEADER_NAME = re.compile(r"(?!(content-(length|encoding)|transfer-encoding|connection)$)[\w-]+", re.I | re.A)
_BASE64 = re.compile(r"[A-Za-z0-9+/]*={0,2}")
WITHOUT_BODY = (204, 304)


def as_reply(text: str) -> dict[str, Json] | None:
    """Returns None unless the text has the form of a reply."""
    reply = parse_or_text(text)
    if not isinstance(reply, dict) or not reply.keys() <= _KEYS:
        return None
    has_status = type(reply.get("status")) is int and 200 <= reply["status"] < 600
    links = reply.get("links", {})
    has_links = isinstance(links, dict) and all(isinstance(link, dict) for link in links.values())
    headers = reply.get("headers", {})
    has_headers = isinstance(headers, dict) and all(map(_HEADER_NAME.fullmatch, headers))
    has_body = isinstance(reply.get("text", ""), str) and _is_base64(reply.get("body_base64", ""))
    return reply if has_status and has_links and has_headers and has_body else None


def _is_base64(text: Json) -> bool:
    return isinstance(text, str) and len(text) % 4 == 0 and bool(_BASE64.fullmatch(text))


def response_for(reply: dict[str, Json], operation: Operation, request: Request, own_url: str) -> Response:
    """Returns the response to a request. Its links point at `own_url`, the address that the client knows the API by."""
    headers = {
        name.lower(): spelled(value).replace(BASE_URL, own_url) for name, value in reply.get("headers", {}).items()
    }
    for name in ("location", "content-location"):
        if headers.get(name, "").startswith("/") and not headers[name].startswith("//"):
            headers[name] = urlsplit(own_url).path + headers[name]
    if "link" in headers:
        headers["link"] = headers["link"].replace("</", f"<{urlsplit(own_url).path}/")
    if reply.get("links"):
        headers["link"] = _link_header(reply["links"], request.url)
    body = b"" if reply["status"] in WITHOUT_BODY else _body_of(reply, operation, own_url)
    if body:
        headers.setdefault("content-type", (operation.content_type or JSON_TYPE) if "body" in reply else "text/plain")
    if operation.etag and body and reply["status"] < 300:
        headers["etag"] = ETAGS[operation.etag](body)
        is_cached = headers["etag"] in request.headers.get("if-none-match", "")
        if is_cached and request.method in ("GET", "HEAD") and reply["status"] == 200:
            return Response(304, {"etag": headers["etag"]})
    return Response(reply["status"], headers, body)


def _body_of(reply: dict[str, Json], operation: Operation, own_url: str) -> bytes:
    if "body_base64" in reply:
        return base64.b64decode(reply["body_base64"])
    text: str = json_text(reply["body"], operation.style) if "body" in reply else reply.get("text", "")
    return text.replace(BASE_URL, own_url).encode(errors="replace")


def _link_header(links: dict[str, dict[str, Json]], requested: str) -> str:
    url = urlsplit(requested)
    query = parse_qs(url.query, keep_blank_values=True)
    parts = []
    for relation, changed in links.items():
        linked = query | {name: [spelled(value)] for name, value in changed.items()}
        parts.append(f'<{url._replace(query=urlencode(linked, doseq=True)).geturl()}>; rel="{relation}"')
    return ", ".join(parts)
