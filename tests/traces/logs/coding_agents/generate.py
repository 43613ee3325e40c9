"""Writes this folder's logs by running Codex, Gemini CLI and OpenCode against a scripted model.

They are from @openai/codex 0.177.4, @google/gemini-cli 0.72.0 and opencode-ai 1.19.5. With those on PATH, and with no
network but the loopback, run `python generate.py codex gemini opencode`. Long prompts are cut to keep the files small.
"""

import json
import os
import subprocess
import sys
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

HERE = Path(__file__).resolve().parent
HOME = Path(tempfile.mkdtemp(prefix="hire-"))
PROJECT = HOME / "hire"
REQUEST = "List the docks."
MCP_SERVER = """
import json, sys
schema = {"type": "object", "properties": {"bike_id": {"type": "string"}}}
for line in sys.stdin:
    request = json.loads(line)
    params = request.get("params") or {}
    result = {}
    if request["method"] == "initialize":
        about = {"name": "hire", "version": "1"}
        result = {"protocolVersion": params["protocolVersion"], "capabilities": {"tools": {}}, "serverInfo": about}
    elif request["method"] == "tools/list":
        hints = {"readOnlyHint": True}
        result = {"tools": [dict(name="get_bike", description="Gets a bike.", inputSchema=schema, annotations=hints)]}
    elif request["method"] == "tools/call":
        fails = params["arguments"]["bike_id"] == "B9"
        result = {"content": [{"type": "text", "text": "no bike B9" if fails else "B1 is free"}], "isError": fails}
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
"""
script = []


def responses_events(items):
    done = [{"type": "response.output_item.done", "item": item} for item in items]
    return [*done, {"type": "response.completed", "response": {"id": "r"}}]


def gemini_events(parts):
    return [{"candidates": [{"content": {"role": "model", "parts": parts}, "finishReason": "STOP"}]}]


def chat_events(delta):
    finish = "tool_calls" if "tool_calls" in delta else "stop"
    return [{"id": "r", "choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}]


class Model(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        for event in script.pop(0) if len(script) > 1 else script[0]:
            self.wfile.write(f"data: {json.dumps(event)}\n\n".encode())


def run(*command, **variables):
    environment = {"PATH": os.environ["PATH"], "HOME": str(HOME), **variables}
    done = subprocess.run(command, cwd=PROJECT, env=environment, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE)
    return done.stdout.decode()


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def shortened(value):
    if isinstance(value, dict):
        return {key: shortened(item) for key, item in value.items()}
    if isinstance(value, list):
        return [shortened(item) for item in value]
    return f"{value[:60]} [cut] {value[-60:]}" if isinstance(value, str) and len(value) > 400 else value


def save_lines(source, name):
    lines = [json.dumps(shortened(json.loads(line))) for line in source.read_text().splitlines()]
    write(HERE / name, "\n".join(lines) + "\n")


def codex(url):
    def call(id, name, arguments, **more):
        return {"type": "function_call", "call_id": id, "name": name, "arguments": json.dumps(arguments), **more}

    search = {"type": "tool_search_call", "call_id": "c2", "execution": "client", "arguments": {"query": "get_bike"}}
    patch = "*** Begin Patch\n*** Add File: notes.txt\n+hello\n*** End Patch"
    steps = [
        [call("c1", "exec_command", {"cmd": "cat docks.txt", "login": False})],
        [search],
        [call(f"c{bike}", "get_bike", {"bike_id": bike}, namespace="mcp__hire") for bike in ("B1", "B9")],
        [{"type": "custom_tool_call", "call_id": "c5", "name": "apply_patch", "input": patch}],
        [{"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "North and south."}]}],
    ]
    script[:] = map(responses_events, steps)
    config = f"""
        model = "gpt-5.5"
        model_provider = "scripted"
        analytics.enabled = false
        model_providers.scripted = {{ name = "scripted", base_url = "{url}" }}
        mcp_servers.hire = {{ command = "python3", args = ["{HOME}/server.py"] }}
    """
    write(HOME / ".codex/config.toml", config)
    run("codex", "exec", "--skip-git-repo-check", "--sandbox", "danger-full-access", REQUEST)
    save_lines(next(HOME.glob(".codex/sessions/**/rollout-*.jsonl")), "codex.jsonl")


def gemini(url):
    steps = [
        [{"functionCall": {"name": "read_file", "args": {"file_path": "docks.txt"}}}],
        [{"functionCall": {"name": "mcp_hire_get_bike", "args": {"bike_id": bike}}} for bike in ("B1", "B9")],
        [{"text": "North and south."}],
    ]
    script[:] = map(gemini_events, steps)
    settings = {
        "security": {"auth": {"selectedType": "gemini-api-key"}, "folderTrust": {"enabled": False}},
        "privacy": {"usageStatisticsEnabled": False},
        "general": {"enableAutoUpdate": False},
        "mcpServers": {"hire": {"command": "python3", "args": [f"{HOME}/server.py"], "trust": True}},
    }
    write(HOME / ".gemini/settings.json", json.dumps(settings))
    run("gemini", "-m", "gemini-2.5-flash", "-p", REQUEST, GEMINI_API_KEY="none", GOOGLE_GEMINI_BASE_URL=url)
    save_lines(next(HOME.glob(".gemini/tmp/*/chats/session-*")), "gemini.jsonl")


def opencode(url):
    def calls(name, *arguments):
        functions = [{"name": name, "arguments": json.dumps(each)} for each in arguments]
        return {"tool_calls": [{"index": n, "id": f"{name}{n}", "function": each} for n, each in enumerate(functions)]}

    steps = [
        calls("bash", {"command": "cat docks.txt", "description": "Lists the docks"}),
        calls("hire_get_bike", {"bike_id": "B1"}, {"bike_id": "B9"}),
        {"content": "North and south."},
    ]
    script[:] = map(chat_events, steps)
    provider = {"npm": "@ai-sdk/openai-compatible", "options": {"baseURL": url}, "models": {"model": {}}}
    server = {"type": "local", "command": ["python3", f"{HOME}/server.py"]}
    config = {"model": "scripted/model", "provider": {"scripted": provider}, "mcp": {"hire": server}}
    write(PROJECT / "opencode.json", json.dumps(config))
    offline = {f"OPENCODE_DISABLE_{part}": "1" for part in ("MODELS_FETCH", "AUTOUPDATE", "DEFAULT_PLUGINS")}
    events = run("opencode", "run", "--pure", "--title", "Docks", "--format", "json", REQUEST, **offline)
    write(HERE / "opencode-events.jsonl", events)
    session = json.loads(events.splitlines()[0])["sessionID"]
    write(HERE / "opencode.json", json.dumps(json.loads(run("opencode", "export", session, **offline))) + "\n")


server = ThreadingHTTPServer(("127.0.0.1", 0), Model)
threading.Thread(target=server.serve_forever, daemon=True).start()
write(HOME / "server.py", MCP_SERVER)
write(PROJECT / "docks.txt", "north, south\n")
write(PROJECT / "AGENTS.md", "Be brief.\n")
for agent in sys.argv[1:]:
    {"codex": codex, "gemini": gemini, "opencode": opencode}[agent](f"http://127.0.0.1:{server.server_port}")
