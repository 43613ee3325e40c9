"""A fake adb server with one device, whose app has a counter and a text field."""

import shlex
import socketserver
import threading
from contextlib import contextmanager
from xml.sax.saxutils import quoteattr

# uiautomator prints these, writes no file, and exits with 0.
NO_ROOT = "ERROR: null root node returned by UiTestAutomationBridge."
NOT_IDLE = "ERROR: could not get idle state."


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

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.port = self.server_address[1]
        self.taps, self.text = 0, ""
        self.dump = None  # The text of the dump's file, if there is one.
        self.dump_failures = []  # What the next dumps print in place of writing the file. None lets one succeed.
        self.cut_dumps = 0  # How many of the next dumps write only half of the file.

    def run(self, words):
        match words:
            case ["am", "force-stop", _]:
                self.taps, self.text = 0, ""
            case ["input", "tap", "50", "25"]:
                self.taps += 1
            case ["input", "text", text]:
                self.text += text.replace("%s", " ")
            case ["uiautomator", "dump", path]:
                return self._write_dump(path)
            case ["cat", path]:
                return self.dump or f"cat: {path}: No such file or directory\n"
            case ["rm", "-f", _]:
                self.dump = None
        return ""

    def _write_dump(self, path):
        if self.dump_failures and (output := self.dump_failures.pop(0)) is not None:
            return f"{output}\n"
        self.dump = f"""<?xml version='1.0' encoding='UTF-8'?><hierarchy>
            <node class="a.Layout" bounds="[0,0][100,100]">
            <node class="a.Button" text="Taps: {self.taps}" clickable="true" bounds="[0,0][100,50]"/>
            <node class="a.EditText" text={quoteattr(self.text)} clickable="true" bounds="[0,50][100,100]"/>
            </node></hierarchy>"""
        if self.cut_dumps:
            self.cut_dumps -= 1
            self.dump = self.dump[: len(self.dump) // 2]
        return f"UI hierchary dumped to: {path}\n"  # The spelling is Android's.


@contextmanager
def fake_device():
    with _Server() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@contextmanager
def fake_adb():
    with fake_device() as server:
        yield server.port
