"""A fake adb server with one device, whose app has a counter and a text field."""

import shlex
import socketserver
import threading
from contextlib import contextmanager
from xml.sax.saxutils import quoteattr


class _Handler(socketserver.StreamRequestHandler):
    def handle(self):
        while length := self.rfile.read(4):
            request = self.rfile.read(int(length, 16)).decode()
            self.wfile.write(b"OKAY")
            if request.startswith("shell:"):
                self.wfile.write(self.server.run(shlex.split(request.removeprefix("shell:"))).encode())
                return
            if body := {"host:version": "0028", "host:devices": "fake\tdevice\n"}.get(request):
                self.wfile.write(f"{len(body):04x}{body}".encode())
                return


class _Server(socketserver.ThreadingTCPServer):
    daemon_threads = True
    taps, text = 0, ""

    def run(self, words):
        match words:
            case ["am", "force-stop", _]:
                self.taps, self.text = 0, ""
            case ["input", "tap", "50", "25"]:
                self.taps += 1
            case ["input", "text", text]:
                self.text += text.replace("%s", " ")
            case ["cat", _]:
                return f"""<?xml version='1.0' encoding='UTF-8'?><hierarchy>
                    <node class="a.Layout" bounds="[0,0][100,100]">
                    <node class="a.Button" text="Taps: {self.taps}" clickable="true" bounds="[0,0][100,50]"/>
                    <node class="a.EditText" text={quoteattr(self.text)} clickable="true" bounds="[0,50][100,100]"/>
                    </node></hierarchy>"""
        return ""


@contextmanager
def fake_adb():
    with _Server(("127.0.0.1", 0), _Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server.server_address[1]
        server.shutdown()
