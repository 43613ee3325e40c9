"""`bench infer` against a local server with a fixed latency, beside a serial client, and after `kill -9`."""

import argparse
import asyncio
import json
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

import openai
import uvicorn
from starlette.applications import Starlette
from starlette.responses import JSONResponse
from starlette.routing import Route

IN_FLIGHT, SERIAL_ROWS, TURNS = 64, 10, 5


@contextmanager
def server(answer):
    """Yields the base URL of a server whose replies come from `await answer(body)`."""

    async def complete(request):
        reply = await answer(await request.json() | {"key": request.headers.get("authorization")})
        if not isinstance(reply, str):
            return reply
        choice = {"message": {"role": "assistant", "content": reply}, "finish_reason": "stop"}
        return JSONResponse({"choices": [choice], "usage": {"prompt_tokens": 100, "completion_tokens": 10}})

    app = Starlette(routes=[Route("/v1/chat/completions", complete, methods=["POST"])])
    running = uvicorn.Server(uvicorn.Config(app, log_level="critical", timeout_graceful_shutdown=1))
    with socket.create_server(("127.0.0.1", 0), backlog=256) as listener:
        thread = threading.Thread(target=running.run, args=([listener],), daemon=True)
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}/v1"
        finally:
            running.should_exit = True
            thread.join()


def write_rows(folder, count, characters):
    """Five rows from each trajectory, the last with about this many characters of prompt."""
    with (folder / "mcp_test.jsonl").open("w") as file:
        for number in range(count):
            run, turns = number // TURNS, range(number % TURNS + 1)
            prompts, responses = [f"call {run}.{t}" for t in turns], ["x" * (characters // TURNS) for _ in turns]
            row = {"task": "mcp", "id": run, "system_str": "Predict.", "prompt": prompts, "response": responses}
            file.write(json.dumps(row | {"turn_idx": len(turns)}) + "\n")


def infer(folder, url, output):
    command = [sys.executable, "-m", "nextstate", "bench", "infer", "--data-dir", folder, "--model-name", "m"]
    options = ["--model-base-url", url, "--output-dir", folder / output, "--concurrency", str(IN_FLIGHT)]
    return subprocess.Popen([*command, *options], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def killed_and_resumed(folder, url, rows):
    output, first = folder / "killed/predictions.jsonl", infer(folder, url, "killed")
    while not (output.exists() and output.read_bytes().count(b"\n") >= rows // 3) and first.poll() is None:
        time.sleep(0.05)
    first.kill()
    first.wait()
    saved = output.read_bytes().count(b"\n")
    assert infer(folder, url, "killed").wait() == 0
    results = [json.loads(line) for line in output.read_text().splitlines()]
    answered = Counter(row["gen"] for row in results if row["gen"] == row["prompt"][-1])
    return {"saved_at_kill": saved, "lost": rows - len(answered), "doubled": len(results) - len(answered)}


def main(rows, latency, characters):
    arrivals = []

    async def echo(body):
        arrivals.append(time.perf_counter())
        await asyncio.sleep(latency)
        return body["messages"][-1]["content"]

    with tempfile.TemporaryDirectory() as name, server(echo) as url:
        write_rows(folder := Path(name), rows, characters)
        client, messages = openai.OpenAI(base_url=url, api_key="none"), [{"role": "user", "content": "x" * characters}]
        start = time.perf_counter()
        for _ in range(SERIAL_ROWS):
            client.chat.completions.create(model="m", messages=messages)
        serial, start = SERIAL_ROWS / (time.perf_counter() - start), time.perf_counter()
        assert infer(folder, url, "timed").wait() == 0
        rates = {"whole command": rows / (time.perf_counter() - start)}
        rates["first request to last reply"] = rows / (arrivals[-1] + latency - arrivals[SERIAL_ROWS])
        for span, rate in rates.items():
            shares = {"of_ideal": round(rate * latency / IN_FLIGHT, 3), "times_serial": round(rate / serial, 1)}
            print(json.dumps({"span": span, "rows_a_second": round(rate, 1), **shares}), flush=True)
        print(json.dumps(killed_and_resumed(folder, url, rows)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=2170, help="as many as AgentWorldBench has")
    parser.add_argument("--latency", type=float, default=1, help="seconds")
    parser.add_argument("--characters", type=int, default=60_000)
    main(**vars(parser.parse_args()))
