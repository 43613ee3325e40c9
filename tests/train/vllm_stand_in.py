"""Stands in for vLLM's server on loopback: its HTTP routes as TRL and nextstate use them, with scripted answers.

python -m tests.train.vllm_stand_in PORT MODEL
"""

import contextlib
import json
import random
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

PAGES = {
    "/health": {},
    "/v1/models": {"data": [{"id": "policy", "max_model_len": 8192}]},
}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send(200 if self.path in PAGES else 404, PAGES.get(self.path, {}))

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])) or "{}")
        self.server.requests.append((self.path, body))
        if self.path != "/v1/completions":
            self.send(200, {})
        elif body["model"] != "policy":
            self.send(404, {"error": {"message": "The model does not exist."}})
        else:
            prompts = body["prompt"] if isinstance(body["prompt"][0], list) else [body["prompt"]]
            self.send(200, {"choices": [self.choice(ids, body) for ids in prompts for _ in range(body.get("n", 1))]})

    def choice(self, prompt, body):
        ids = self.server.answer(prompt, body)
        logprobs = {
            "tokens": [f"token_id:{token}" for token in ids],
            "token_logprobs": [-1.0] * len(ids),
            "top_logprobs": [None] * len(ids),
        }
        return {"prompt_token_ids": prompt, "token_ids": ids, "logprobs": logprobs}

    def send(self, status, body):
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


def random_tokens(prompt, body):
    return random.choices(range(20, 200), k=random.randint(1, 9))


def listen(answer, port=0):
    server = ThreadingHTTPServer(("127.0.0.1", port), Handler)
    server.answer, server.requests = answer, []
    server.url = f"http://127.0.0.1:{server.server_port}"
    return server


@contextlib.contextmanager
def stand_in(answer=random_tokens):
    with listen(answer) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def without_nccl(set_attribute):
    """Lets TRL's client run without vLLM and a GPU. Returns the list that gets each set of weights that it sends."""
    from trl.generation import vllm_client, vllm_generation

    sent = []
    engine = SimpleNamespace(
        trainer_send_weights=lambda iterator, **_: sent.append({name: value.clone() for name, value in iterator})
    )
    for module in (vllm_client, vllm_generation):
        set_attribute(module, "is_vllm_available", lambda: True)
    set_attribute(vllm_client.VLLMClient, "init_communicator", lambda self, device: None)
    set_attribute(vllm_client, "_HAS_STATEFUL_TRAINER_ENGINE", False)
    set_attribute(vllm_client, "NCCLWeightTransferEngine", engine)
    set_attribute(vllm_client, "NCCLTrainerSendWeightsArgs", dict)
    return sent


if __name__ == "__main__":
    port, model = sys.argv[1:]
    print(f"Serving {model}", flush=True)
    listen(lambda prompt, body: body["stop_token_ids"][:1], int(port)).serve_forever()
