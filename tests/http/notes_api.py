"""A small real API to record: notes with pages, links, ETags, a form, text and an image."""

import contextlib
import gzip
import hashlib
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import requests

TOKEN = "c0ffee42c0ffee42c0ffee42"
LOGO = b"\x89PNG\r\n\x1a\n\x00\xff\xfe"
WORDS = ["apples", "bread", "cheese", "dates", "eggs", "figs", "grapes", "honey", "ice", "jam", "kale", "leeks"]


def first_notes():
    return {number: {"id": number, "title": WORDS[number], "done": False} for number in range(1, 6)}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle_any(self):
        url = urlsplit(self.path)
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.seen.append((self.command, self.path, self.headers))
        status, body, headers = self.route(url.path, dict(parse_qsl(url.query)), sent)
        if not isinstance(body, bytes):
            body = json.dumps(body).encode()
            headers |= {"Content-Type": "application/json", "ETag": f'"{hashlib.md5(body).hexdigest()}"'}
        if self.command == "GET" and self.headers.get("If-None-Match", "none") == headers.get("ETag"):
            status, body = 304, b""
        if len(body) > 80 and "gzip" in self.headers.get("Accept-Encoding", ""):
            body, headers["Content-Encoding"] = gzip.compress(body), "gzip"
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_POST = do_PATCH = do_DELETE = handle_any

    def route(self, path, query, sent):
        notes, base = self.server.notes, f"http://{self.headers['Host']}/v1"
        match self.command, path:
            case "GET", "/v1/notes":
                page = int(query.get("page", 1))
                headers = {"X-Total-Count": len(notes)}
                if 2 * page < len(notes):
                    headers["Link"] = f'<{base}/notes?page={page + 1}>; rel="next"'
                return 200, list(notes.values())[2 * page - 2 : 2 * page], headers
            case "POST", "/v1/notes":
                self.server.last_id = number = self.server.last_id + 1
                notes[number] = {"id": number, "title": json.loads(sent)["title"], "done": False}
                return 201, notes[number], {"Location": f"{base}/notes/{number}"}
            case "POST", "/v1/echo":
                return 200, dict(parse_qsl(sent.decode())), {}
            case "GET", "/v1/me":
                return 200, {"login": "ada", "notes_url": f"{base}/notes"}, {"Set-Cookie": f"sid={TOKEN[::-1]}"}
            case "GET", "/v1/motto":
                return 200, "Café first.\n".encode(), {"Content-Type": "text/plain; charset=utf-8"}
            case "GET", "/v1/logo":
                return 200, LOGO, {"Content-Type": "image/png"}
            case "GET", "/v1/whoami":
                return 302, b"", {"Location": "/v1/me"}
        found = re.fullmatch(r"/v1/notes/(\d+)", path)
        if not found or int(found[1]) not in notes:
            return 404, {"message": "Not found"}, {}
        if self.command == "DELETE":
            del notes[int(found[1])]
            return 204, b"", {}
        notes[int(found[1])] |= json.loads(sent or "{}")
        return 200, notes[int(found[1])], {}

    def log_message(self, *arguments):
        pass


class NotesApi(ThreadingHTTPServer):
    def __init__(self, handler=Handler):
        super().__init__(("127.0.0.1", 0), handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.reset()

    def reset(self):
        self.notes, self.last_id, self.seen = first_notes(), 5, []


@contextlib.contextmanager
def notes_api(handler=Handler):
    with NotesApi(handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def use(base, number, client=None):
    """One client's session. `number` varies it."""
    client = client or requests.Session()
    client.headers["Authorization"] = f"Bearer {TOKEN}"
    for path in ("whoami", "motto", "logo", f"notes/{number % 5 + 1}", f"notes/{90 + number}"):
        client.get(f"{base}/{path}")
    url = f"{base}/notes"
    while url:
        url = client.get(url).links.get("next", {}).get("url")
    for index in range(1 + number % 3):
        made = client.post(f"{base}/notes", json={"title": f"{WORDS[number]} {index}"}).headers["Location"]
        client.get(made)
    client.patch(made, json={"done": True})
    client.get(made)
    client.delete(f"{base}/notes/{number % 5 + 1}")
    client.get(f"{base}/notes/{number % 5 + 1}")
    client.post(f"{base}/echo", data={"word": WORDS[number]})
