"""A provider of embeddings, ratings and chat on loopback, and a way to call banking's tools."""

import json
import threading
from contextlib import contextmanager
from dataclasses import replace
from hashlib import sha256
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from uuid import uuid4

from tausweep import Environment, Message, ToolCall, load_domain
from tausweep.mock.roles.retrieval import embeddings
from tests.scripted import call, calls, completion, turn_of


class _Handler(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def do_POST(self):
        raw = self.rfile.read(int(self.headers["Content-Length"]))
        request, server = json.loads(raw), self.server
        server.requests.append((self.path, request))
        status, body = server.intercept(request) or server.answer(request, raw)
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class _Server(ThreadingHTTPServer):
    request_queue_size, block_on_close = 128, False

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.requests, self.intercept = [], lambda request: None
        self.script = []
        """The agent's calls, one a turn, as (name, arguments)."""

    def answer(self, request, raw):
        if "input" in request:
            return 200, embeddings(raw, len(raw) // 4)
        if "response_format" in request:
            drawn = sha256(request["messages"][0]["content"].encode()).digest()
            if drawn[1] < 16:
                return 400, {"error": {"message": "Refused.", "type": "invalid_request_error"}}
            return completion(json.dumps({"relevance_score": drawn[0] % 13 - 1}))
        turn = turn_of(request)
        if request["model"] == "user":
            return completion("###STOP###" if turn else "Hello.")
        if turn > len(self.script):
            return completion("That is all.")
        return completion(calls(call(*self.script[turn - 1], id=f"call_{turn}")))

    def handle_error(self, request, client_address):
        pass  # a client that a test has killed


@contextmanager
def stand_ins():
    with _Server() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


async def _customer(view):
    return "Hello."


def environment(name, **options):
    limits = {"max_steps": 10_000, "max_errors": 10_000, "judge": "none"}
    banking = load_domain("tau3-banking")
    return Environment(
        replace(banking, tasks=banking.split()[:1]),
        retrieval={"name": name, **options},
        user=_customer,
        **limits,
    )


async def use(rollout, name, /, **arguments):
    """The message that a call of this tool is answered with."""
    made = ToolCall(name, json.dumps(arguments), uuid4().hex)
    (result,) = await rollout.step(Message.assistant(None, made))
    return result
