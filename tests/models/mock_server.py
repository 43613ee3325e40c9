"""A model server on loopback, whose routes a test fills in."""

import asyncio
import json
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from nextstate import load_model
from nextstate.models.chat import Request

CHAT = "/v1/chat/completions"


def said(content=None, finish_reason="stop", usage=None, **message):
    choice = {"message": {"role": "assistant", "content": content, **message}, "finish_reason": finish_reason}
    return 200, {"choices": [choice], "usage": usage}


def refused(message, status=400, **details):
    return status, {"error": {"message": message, **details}}


def in_turn(*replies):
    """A route that gives each reply once, and then repeats the last."""
    waiting = list(replies)
    return lambda body: waiting.pop(0) if len(waiting) > 1 else waiting[0]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(body)
        self.server.last_path, self.server.last_headers = self.path, self.headers
        self._reply(body)

    def do_GET(self):
        self._reply(None)

    def _reply(self, request):
        route = self.server.routes.get(self.path.partition("?")[0], (404, b"404 page not found"))
        status, body, *headers = route(request) if callable(route) else route
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        for name, value in (headers[0] if headers else {"retry-after-ms": "1"}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body if isinstance(body, bytes) else json.dumps(body).encode())

    def log_message(self, *_):
        pass


class MockServer(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.origin = f"http://127.0.0.1:{self.server_port}"
        self.url = f"{self.origin}/v1"
        self.routes, self.requests = {}, []
        self.chat = self.model().chat

    def model(self, name="m", **options):
        return load_model(name, base_url=self.url, **options)

    def lists(self, *cards):
        self.routes["/v1/models"] = 200, {"object": "list", "data": list(cards)}

    def ask(self, *replies, chat=None, text="Hello", max_tokens=50, schema=None):
        if replies:
            self.routes[CHAT] = in_turn(*replies)
        request = Request([{"role": "user", "content": text}], max_tokens, temperature=0.6, schema=schema)
        return asyncio.run((chat or self.chat).complete(request))
