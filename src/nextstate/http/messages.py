"""Requests and responses as they travel, and the turn that records such a pair.

A recorded request is named by its method and path, as in `GET /posts/7`. Which operation it belongs to is decided when
a world is built, because that takes a specification or all the other requests.
"""

import base64
import hashlib
import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from urllib.parse import SplitResult, parse_qs, urlsplit

from nextstate.core.addresses import is_local
from nextstate.core.types import Action, Json, Observation, Turn
from nextstate.core.values import compact, parse_or_text
from nextstate.http.credentials import credentials_in, is_secret, redacted, without_keys_in_links
from nextstate.http.multipart import MULTIPART_TYPE, read_multipart

BASE_URL = "https://api.example"
"""Stands for the API's own address in recordings. A simulator replaces it by its own."""
JSON_TYPE = "application/json"
FORM_TYPE = "application/x-www-form-urlencoded"
REQUEST_HEADERS = ("If-Match", "If-Unmodified-Since", "Idempotency-Key", "Prefer", "Range")
"""The only headers of a request that are recorded."""

_RECORDED_NAME = re.compile(r"(GET|HEAD|POST|PUT|PATCH|DELETE|OPTIONS) (/\S*)")
_KEPT_HEADER = re.compile(
    r"location|content-location|link|content-range|retry-after|allow"
    r"|(x-)?((wp-)?total[a-z-]*|page|per-?page|page-?count|(next|prev)-(page|cursor)|has-?more|pagination[a-z-]*)"
)
_LINK = re.compile(r'\s*<([^>]*)>\s*;\s*rel="?([\w-]+)"?\s*(?:,|$)')

JSON_STYLES: dict[str, dict[str, Json]] = {
    "compact": {"separators": (",", ":")},
    "spaced": {},
    "indent 2": {"indent": 2},
    "indent 4": {"indent": 4},
}


def _express_etag(body: bytes) -> str:
    return f'W/"{len(body):x}-{base64.b64encode(hashlib.sha1(body).digest()).decode()[:27]}"'


ETAGS: dict[str, Callable[[bytes], str]] = {
    "express": _express_etag,
    "md5": lambda body: f'"{hashlib.md5(body).hexdigest()}"',
    "sha1": lambda body: f'"{hashlib.sha1(body).hexdigest()}"',
    "rack": lambda body: f'W/"{hashlib.sha256(body).hexdigest()[:32]}"',
    "opaque": lambda body: f'"{hashlib.sha256(body).hexdigest()[:32]}"',
}
"""How servers make an ETag from a body. `opaque` stands in for any other way: it too changes when the body does."""


@dataclass(frozen=True)
class Request:
    method: str
    url: str
    headers: Mapping[str, str] = field(default_factory=dict)
    """By name in lower case."""
    body: bytes = b""


@dataclass(frozen=True)
class Response:
    status: int
    headers: Mapping[str, str] = field(default_factory=dict)
    """By name in lower case."""
    body: bytes = b""


def method_and_path(action: Action) -> tuple[str, str] | None:
    """Returns None unless the action is a recorded request, which no operation has been found for yet."""
    found = _RECORDED_NAME.fullmatch(action.name)
    return (found[1], found[2]) if found else None


def typed(text: str) -> Json:
    """Returns the number or boolean that a part of a URL spells, or else the text."""
    if text in ("true", "false") or re.fullmatch(r"0|-?[1-9][0-9]{0,17}", text):
        return json.loads(text)
    return text


def action_of(request: Request, own_url: str | None = None) -> Action:
    """Returns the request without its credentials. `own_url` is the address that the client knows the API by."""
    url = urlsplit(request.url)
    arguments: dict[str, Json] = {"host": url.netloc.rpartition("@")[2]}
    if query := _query_of(url):
        arguments["query"] = query
    if headers := {name: value for name in REQUEST_HEADERS if (value := request.headers.get(name.lower()))}:
        arguments["headers"] = headers
    if request.body:
        arguments |= _sent_body(request, own_url or f"{url.scheme}://{url.netloc}")
    return Action(f"{request.method.upper()} {url.path or '/'}", arguments)


def _sent_body(request: Request, own_url: str) -> dict[str, Json]:
    media_type = request.headers.get("content-type", "")
    if media_type.startswith(MULTIPART_TYPE) and (fields := read_multipart(media_type, request.body)):
        return {"multipart": fields}
    text = _with_base_url(request.body.decode(errors="backslashreplace"), own_url)
    value = parse_or_text(text)
    # curl and some libraries call any body a form.
    if media_type.startswith(FORM_TYPE) and not isinstance(value, dict | list) and "=" in text:
        form = parse_qs(text, keep_blank_values=True)
        return {"form": {name: [_with_base_url(part, own_url) for part in parts] for name, parts in form.items()}}
    return {} if value is None else {"body": value}


def _query_of(url: SplitResult) -> dict[str, list[str]]:
    query = parse_qs(url.query, keep_blank_values=True)
    return {name: values for name, values in query.items() if not is_secret(name, values[0])}


def _with_base_url(text: str, address: str) -> str:
    if "http" not in text:
        return text
    url = urlsplit(address)
    host = re.escape(url.netloc.rpartition("@")[2])
    if is_local(address) and url.port:
        host = rf"(?:localhost|127\.0\.0\.1|\[::1\]|0\.0\.0\.0):{url.port}"
    return re.sub(rf"https?://{host}{re.escape(url.path)}(?![\w.:-]*\w)".replace("/", r"\\?/"), BASE_URL, text)


def turn_of(request: Request, response: Response, own_url: str | None = None) -> Turn:
    """Records a pair. The observation's text is the reply, and its structured part says how the body was written."""
    url = urlsplit(request.url)
    media_type = response.headers.get("content-type", "")
    headers = {name.title(): value for name, value in response.headers.items() if _KEPT_HEADER.fullmatch(name)}
    links = _links_as_parameters(headers.get("Link", ""), url)
    if links is not None:
        del headers["Link"]
    body, form = _body_of(response)
    if body and (not media_type.startswith(JSON_TYPE) or "style" not in form):
        headers["Content-Type"] = media_type
    reply: dict[str, Json] = {"status": response.status}
    if headers:
        reply["headers"] = {name: typed(value) for name, value in sorted(headers.items())}
    if links:
        reply["links"] = links
    if etag := response.headers.get("etag"):
        form["etag"] = next((name for name, make in ETAGS.items() if make(response.body) == etag), "opaque")
    text = _with_base_url(without_keys_in_links(compact(reply | body)), own_url or f"{url.scheme}://{url.netloc}")
    turn = Turn(action_of(request, own_url), Observation(text, form, response.status >= 400))
    return redacted([turn], credentials_in(request.url, request.headers))[0]


def _body_of(response: Response) -> tuple[dict[str, Json], dict[str, Json]]:
    """Returns the reply's part for the body, and how the body was written if it is JSON."""
    if not response.body:
        return {}, {}
    try:
        text = response.body.decode()
    except UnicodeDecodeError:
        return {"body_base64": base64.b64encode(response.body).decode()}, {}
    media_type = response.headers.get("content-type", "")
    value = parse_or_text(text) if "json" in media_type else text
    if value is text:
        return {"text": text}, {}
    return {"body": value}, {"style": _styles_of(value, text), "content_type": media_type}


def _styles_of(value: Json, text: str) -> list[str]:
    """Returns each style that writes the value like this. Indenting is slow, so it is recognised by its start."""
    ending = " newline" if text.endswith("\n") else ""
    if indented := re.match(r"[\[{]\n( {4}| {2})\S", text):
        return [f"indent {len(indented[1])}{ending}"]
    return [style + ending for style in ("compact", "spaced") if json_text(value, style + ending) == text]


def json_text(value: Json, style: str) -> str:
    text = json.dumps(value, ensure_ascii=False, **JSON_STYLES[style.removesuffix(" newline")])
    return f"{text}\n" if style.endswith(" newline") else text


def _links_as_parameters(header: str, requested: SplitResult) -> dict[str, dict[str, Json]] | None:
    """Returns for each link the query parameters that lead there from this request.

    Returns None unless every link is the requested path with the request's parameters, some of them set anew.
    """
    if not header or _LINK.sub("", header):
        return None
    query = _query_of(requested)
    targets = {}
    for target, relation in _LINK.findall(header):
        url = urlsplit(target)
        targets[relation] = _query_of(url)
        is_same_host = url.hostname in (None, requested.hostname, "localhost")
        is_elsewhere = url.path not in ("", requested.path) or not is_same_host
        if is_elsewhere or not targets[relation].keys() >= query.keys():
            return None
    # A parameter that any link sets is given for each, so that a link to this very page has its number too.
    changed = {name for linked in targets.values() for name in linked if linked[name] != query.get(name)}
    if any(len(linked.get(name, ())) > 1 for linked in targets.values() for name in changed):
        return None
    return {
        relation: {name: typed(values[0]) for name, values in linked.items() if name in changed}
        for relation, linked in targets.items()
    }
