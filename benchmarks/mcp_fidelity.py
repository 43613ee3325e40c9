"""Records two of the MCP project's servers, serves the worlds, and tests them with the project's own clients.

    npm install --prefix NPM @modelcontextprotocol/{server-everything@2026.8.31,sdk@1.32.3,conformance@0.1.16}
    python -m benchmarks.mcp_fidelity NPM [--conformance CHECKOUT] [--node NODE]

CHECKOUT is github.com/modelcontextprotocol/conformance at the tag v0.1.16. That part needs Node 22.18 or newer.
"""

import argparse
import asyncio
import contextlib
import json
import re
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import mcp

NEXTSTATE = [sys.executable, "-m", "nextstate"]
LISTS = ["tools/list", "resources/list", "resources/templates/list", "prompts/list"]


def tool(name, **arguments):
    return "tools/call", {"name": name, "arguments": arguments}


def prompt(name, **arguments):
    return "prompts/get", {"name": name, "arguments": arguments}


def resource(uri):
    return "resources/read", {"uri": uri}


def completion(reference, name, value):
    return "completion/complete", {"ref": reference, "argument": {"name": name, "value": value}}


# Left out: `get-env`, the tool that fetches a URL, and those that ask the client something or run as a task.
EVERYTHING = [
    *((method, {}) for method in LISTS),
    tool("echo", message="hello"),
    tool("echo"),
    tool("get-sum", a=2, b=3.5),
    tool("get-sum", a="two", b=3),
    tool("get-tiny-image"),
    tool("get-annotated-message", messageType="error", includeImage=True),
    tool("get-annotated-message", messageType="success"),
    tool("get-resource-links", count=3),
    tool("get-resource-reference", resourceType="Text", resourceId=1),
    tool("get-resource-reference", resourceType="Blob", resourceId=2),
    tool("get-structured-content", location="Chicago"),
    tool("get-structured-content", location="New York"),
    tool("trigger-long-running-operation", duration=0.1, steps=1),
    tool("no-such-tool"),
    resource("demo://resource/static/document/architecture.md"),
    resource("demo://resource/dynamic/text/1"),
    resource("demo://resource/dynamic/blob/2"),
    resource("demo://nowhere"),
    prompt("simple-prompt"),
    prompt("args-prompt", city="Oslo"),
    prompt("args-prompt"),
    prompt("resource-prompt", resourceType="Text", resourceId="3"),
    prompt("no-such-prompt"),
    completion({"type": "ref/prompt", "name": "completable-prompt"}, "department", "E"),
    completion({"type": "ref/resource", "uri": "demo://resource/dynamic/text/{resourceId}"}, "resourceId", "4"),
    tool("toggle-subscriber-updates"),
    tool("toggle-subscriber-updates"),
]


async def send(client, method, params):
    if method == "tools/call":
        return await client.call_tool(params["name"], params["arguments"])
    if method == "prompts/get":
        return await client.get_prompt(params["name"], params["arguments"])
    if method == "resources/read":
        return await client.read_resource(params["uri"])
    if method == "completion/complete":
        request = mcp.types.CompleteRequest.model_validate({"params": params})
        return await client.session.send_request(request, mcp.types.CompleteResult)
    listers = [client.list_tools, client.list_resources, client.list_resource_templates, client.list_prompts]
    return await listers[LISTS.index(method)]()


def plain(model):
    return model.model_dump(mode="json", by_alias=True, exclude_none=True)


async def ask_with_python(command, mode):
    async with mcp.Client(mcp.StdioServerParameters(command=command[0], args=command[1:]), mode=mode) as client:
        results = [{"serverInfo": plain(client.server_info), "instructions": client.instructions}]
        for method, params in EVERYTHING:
            try:
                results.append(plain(await send(client, method, params)))
            except mcp.MCPError as error:
                results.append({"error": {"code": error.code, "message": error.message, "data": error.data}})
        return results


def ask_with_typescript(command, node, folder):
    script = shutil.copy(Path(__file__).with_name("mcp_fidelity_client.mjs"), folder)
    finished = subprocess.run(
        [node, script, *command], input=json.dumps(EVERYTHING), stdout=subprocess.PIPE, text=True, check=True
    )
    return json.loads(finished.stdout)


def comparable(result):
    """Leaves out the simulator's note of the reply's source, what the revision adds, and a default that is spelled."""
    kept = {key: value for key, value in result.items() if key not in ("_meta", "resultType", "ttlMs", "cacheScope")}
    meta = result.get("_meta", {})
    if own := {key: meta[key] for key in meta if not key.startswith(("nextstate/", "io.modelcontextprotocol/"))}:
        kept["_meta"] = own
    if kept.get("isError") is False:
        del kept["isError"]
    return kept


def differences(real, simulated, path=""):
    if isinstance(real, dict) and isinstance(simulated, dict):
        for key in real | simulated:
            yield from differences(real.get(key), simulated.get(key), f"{path}.{key}")
    elif isinstance(real, list) and isinstance(simulated, list) and len(real) == len(simulated):
        for pair in zip(real, simulated, strict=True):
            yield from differences(*pair, f"{path}[]")
    elif real != simulated:
        yield f"{path}: {json.dumps(real)[:120]} became {json.dumps(simulated)[:120]}"


def build(folder, name):
    world = str(folder / f"{name}-world")
    subprocess.run([*NEXTSTATE, "build", folder / name, "-o", world, "--no-validate"], check=True, capture_output=True)
    return [*NEXTSTATE, "serve", world, "--model", "none"]


def compare_clients(node, folder):
    server = [node, str(folder / "node_modules/@modelcontextprotocol/server-everything/dist/index.js")]
    clients = {
        "python": lambda command: asyncio.run(ask_with_python(command, "auto")),
        "python-legacy": lambda command: asyncio.run(ask_with_python(command, "legacy")),
        "typescript": lambda command: ask_with_typescript(command, node, folder),
    }
    labels = ["initialize", *(f"{method} {json.dumps(params)}" for method, params in EVERYTHING)]
    for name, ask in clients.items():
        real = ask([*NEXTSTATE, "record", "mcp", "-o", str(folder / name), "--", *server])
        simulated = ask(build(folder, name))
        differing = {}
        for label, before, after in zip(labels, real, simulated, strict=True):
            if found := sorted(set(differences(comparable(before), comparable(after)))):
                differing[label] = found
        yield name, {"results": len(labels), "same": len(labels) - len(differing), "differing": differing}


FIXTURE_REQUESTS = [
    tool("test_simple_text"),
    tool("test_image_content"),
    tool("test_audio_content"),
    tool("test_embedded_resource"),
    tool("test_multiple_content_types"),
    tool("test_tool_with_logging"),
    tool("test_tool_with_progress"),
    tool("test_error_handling"),
    resource("test://static-text"),
    resource("test://static-binary"),
    resource("test://template/123/data"),
    prompt("test_simple_prompt"),
    prompt("test_prompt_with_arguments", arg1="testValue1", arg2="testValue2"),
    prompt("test_prompt_with_embedded_resource", resourceUri="test://example-resource"),
    prompt("test_prompt_with_image"),
    completion({"type": "ref/prompt", "name": "test_prompt_with_arguments"}, "arg1", "test"),
]


@contextlib.contextmanager
def listening(command, **options):
    """Yields the first address that the command prints."""
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options) as process:
        try:
            yield next(found[0] for line in process.stdout if (found := re.search(r"http://\S+/mcp", line)))
        finally:
            process.kill()


def fixture_server(checkout, node, folder):
    """Node runs a copy of the source, in which imported types are marked as such, and which listens on loopback."""
    source = (checkout / "examples/servers/typescript/everything-server.ts").read_text()
    source = re.sub(r"(?m)^  (EventStore|EventId|StreamId)(,?)$", r"  type \1\2", source, count=3)
    if "app.listen(PORT, " not in source:
        sys.exit(f"{checkout} is not at the tag v0.1.16.")
    source = source.replace("app.listen(PORT, ", "app.listen(PORT, '127.0.0.1', ")
    (folder / "fixture.mts").write_text(source.replace("http://localhost:", "http://127.0.0.1:"))
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    return listening([node, folder / "fixture.mts"], env={"PORT": str(port)})


def run_suite(url, node, folder, name):
    suite = folder / "node_modules/@modelcontextprotocol/conformance/dist/index.js"
    subprocess.run([node, suite, "server", "--url", url, "-o", folder / name], capture_output=True, timeout=600)
    reports = sorted((folder / name).glob("*/checks.json"))
    failures = {}
    for report in reports:
        scenario = re.sub(r"^server-|-\d{4}-.*", "", report.parent.name)
        checks = json.loads(report.read_text())
        if reasons := [check.get("errorMessage", check["id"]) for check in checks if check["status"] == "FAILURE"]:
            failures[scenario] = reasons[0][:200]
    return {"scenarios": len(reports), "passed": len(reports) - len(failures), "failures": failures}


def check_conformance(checkout, node, folder):
    actions = folder / "actions.jsonl"
    record = [*NEXTSTATE, "record", "mcp", "-o", folder / "fixture", "--actions", actions]
    with fixture_server(checkout, node, folder) as url:
        # Each scenario of the suite opens a connection of its own, and so does each recording.
        for method, params in FIXTURE_REQUESTS:
            actions.write_text(json.dumps(params if method == "tools/call" else {"name": method, "arguments": params}))
            subprocess.run([*record, url], check=True)
        yield "conformance of the fixture", run_suite(url, node, folder, "real-results")
    with listening([*build(folder, "fixture"), "--port", "0"]) as url:
        yield "conformance of serve", run_suite(url, node, folder, "simulated-results")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("npm", type=Path, help="The folder into which the npm packages were installed.")
    parser.add_argument("--conformance", type=Path, metavar="CHECKOUT", help="Run the conformance suite instead.")
    parser.add_argument("--node", default="node")
    given = parser.parse_args()
    node = shutil.which(given.node) or sys.exit(f"There is no program {given.node}.")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "node_modules").symlink_to(given.npm.resolve() / "node_modules")
        if given.conformance:
            results = check_conformance(given.conformance, node, folder)
        else:
            results = compare_clients(node, folder)
        print(json.dumps(dict(results), indent=2))


if __name__ == "__main__":
    main()
