"""Many episodes at once on one `serve`, half over MCP and half over OpenEnv. Linux only."""

import argparse
import asyncio
import itertools
import json
import random
import re
import resource
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

import httpx2
import websockets

STEPS, STARTING_TOTAL = 20, 12
MCP_HEADERS = {
    "accept": "application/json, text/event-stream",
    "mcp-protocol-version": "2026-07-28",
    "mcp-method": "tools/call",
}
MCP_META = {"io.modelcontextprotocol/protocolVersion": "2026-07-28", "io.modelcontextprotocol/clientCapabilities": {}}


async def episode(call, amount, pause, counts):
    """Each client adds an amount of its own, so another's step would show in its total."""
    for step in range(1, STEPS // 2 + 1):
        await call("add_funds", {"amount": amount})
        await asyncio.sleep(random.uniform(0, 2 * pause))
        total = json.loads(await call("get_budget", {}))["total"]
        counts.update(steps=2, leaks=total != STARTING_TOTAL + step * amount)
        await asyncio.sleep(random.uniform(0, 2 * pause))
    counts.update(episodes=1)


async def over_openenv(url, amount, pause, counts):
    async with websockets.connect(f"{url.replace('http', 'ws')}/ws", open_timeout=60) as socket:

        async def ask(kind, data):
            await socket.send(json.dumps({"type": kind, "data": data}))
            return json.loads(await socket.recv())["data"]["observation"]["text"]

        while True:
            await ask("reset", {})
            await episode(lambda name, given: ask("step", {"name": name, "arguments": given}), amount, pause, counts)


async def over_mcp(url, amount, pause, counts):
    async with httpx2.AsyncClient(timeout=60, verify=False, trust_env=False) as client:
        for number in itertools.count():
            address = f"{url}/mcp?episode={amount}-{number}"

            async def call(name, given, address=address):
                asked = {"method": "tools/call", "params": {"name": name, "arguments": given, "_meta": MCP_META}}
                headers = MCP_HEADERS | {"mcp-name": name}
                reply = await client.post(address, json={"jsonrpc": "2.0", "id": 1} | asked, headers=headers)
                return reply.json()["result"]["content"][0]["text"]

            await episode(call, amount, pause, counts)
            (await client.delete(address.replace("/mcp", "/episode"))).raise_for_status()


def megabytes(pid):
    return round(int(re.search(r"VmRSS:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1e3)


async def watch(url, pid, clients, minutes, pause):
    counts, began = Counter(), time.monotonic()
    async with asyncio.TaskGroup() as group, httpx2.AsyncClient(timeout=60, trust_env=False) as client:
        ways = zip(range(1, clients + 1), itertools.cycle([over_mcp, over_openenv]))
        tasks = [group.create_task(way(url, amount, pause, counts)) for amount, way in ways]
        for tenth in range(1, 11):
            await asyncio.sleep(began + 6 * minutes * tenth - time.monotonic())
            held = (await client.get(f"{url}/health")).json()["episodes"]
            print(
                json.dumps({"minute": minutes * tenth / 10, "held": held, "megabytes": megabytes(pid), **counts}),
                flush=True,
            )
        for task in tasks:
            task.cancel()


def main(world, **options):
    resource.setrlimit(resource.RLIMIT_NOFILE, [resource.getrlimit(resource.RLIMIT_NOFILE)[1]] * 2)
    command = [sys.executable, "-m", "nextstate", "serve", world, "--port", "0", "--model", "none"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            url = re.search(r"http://[\d.]+:\d+", server.stderr.readline())[0]
            asyncio.run(watch(url, server.pid, **options))
        finally:
            server.kill()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("world", help="the one that `nextstate demo -o` keeps")
    parser.add_argument("--clients", type=int, default=1000)
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--pause", type=float, default=5, help="a client's mean seconds between steps")
    main(**vars(parser.parse_args()))
