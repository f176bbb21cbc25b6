"""A loopback provider that says what a test tells it to, and a domain small enough to read."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Annotated

import tausweep
from tausweep import Action, Domain, Task, ToolError, tool

KEY = "sk-scripted-0123456789abcdef"
STOP = "###STOP###"
USAGE = {"prompt_tokens": 1000, "completion_tokens": 100, "total_tokens": 1100}
OVERFLOW = (400, {"error": {"message": "maximum context length is 16384 tokens"}})


@tool
def get_loan(db, loan_id: Annotated[str, "Such as L1."]):
    """Look a loan up."""
    if loan_id not in db.loans:
        raise ToolError("no such loan")
    return db.loans[loan_id]


@tool(writes=True)
def renew(db, loan_id: str, weeks: int):
    """Extend a loan."""
    loan = db.loans.edit(loan_id)
    loan["weeks"] += weeks
    return loan


def library(count=1, **fields):
    """Each task wants loan L1 renewed by two weeks, and to be told that makes 5."""
    wanted = [Action("renew", {"loan_id": "L1", "weeks": 2})]
    usual = {
        "name": "library",
        "policy": "Renew loans.",
        "tools": [get_loan, renew],
        "data": {"loans": {"L1": {"weeks": 3}, "L2": {"weeks": 1}}},
        "tasks": [Task(str(n), f"Renew L1 (task {n}).", wanted, ["5"]) for n in range(count)],
    }
    return Domain(**usual | fields)


def call(name, arguments, id="call_1"):
    text = arguments if isinstance(arguments, str) else json.dumps(arguments)
    return {"id": id, "type": "function", "function": {"name": name, "arguments": text}}


def calls(*made, content=None):
    return {"content": content, "tool_calls": list(made)}


RENEW = calls(call("renew", {"loan_id": "L1", "weeks": 2}))
SOLVES = [RENEW, "It now runs 5 weeks."]
ASKS = ["Please renew L1.", STOP]


def completion(message, finish="stop", usage=USAGE):
    message = {"content": message} if isinstance(message, str) else message
    choice = {"message": {"role": "assistant", **message}, "finish_reason": finish}
    return 200, {"model": "scripted-1", "choices": [choice], "usage": usage}


def turn_of(request):
    return sum(message["role"] == "assistant" for message in request["messages"])


def by_turn(replies):
    """Answers by how far the conversation has come, so it serves any number of episodes."""
    return lambda request: replies[min(turn_of(request), len(replies) - 1)]


def in_order(replies):
    remaining = iter(replies)
    return lambda request: next(remaining)


class Scripted(ThreadingHTTPServer):
    """Each model is a function from a request to a text, a message or (status, body, headers)."""

    daemon_threads = True
    request_queue_size = 2048

    def __init__(self, models):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.models = {n: by_turn(m) if isinstance(m, list) else m for n, m in models.items()}
        self.requests, self.headers, self.paths = [], [], []
        self.over = threading.Event()
        self.url = f"http://127.0.0.1:{self.server_port}/v1"

    def sent(self, model):
        return [request for request in self.requests if request["model"] == model]

    def hang(self, request):
        self.over.wait(120)
        return 503, {}

    def handle_error(self, request, client_address):
        """A client that has gone away is what some tests are about."""

    def endpoint(self, **settings):
        return {"base_url": self.url, "prices": {"*": {"input": 1, "output": 10}}, **settings}

    def options(self, out, **options):
        return {
            "model": "lab/agent",
            "user_model": "lab/user",
            "out": out,
            **options,
            "endpoints": {"lab": self.endpoint(**options.get("endpoints", {}).get("lab", {}))}
            | {k: v for k, v in options.get("endpoints", {}).items() if k != "lab"},
        }

    def run(self, out, domain=None, **options):
        return tausweep.run(domain=domain or library(), **self.options(out, **options))


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(request)
        self.server.headers.append(dict(self.headers))
        self.server.paths.append(self.path)
        answer = self.server.models[request["model"]](request)
        status, body, *headers = answer if isinstance(answer, tuple) else completion(answer)
        self.send_response(status)
        for name, value in (headers[0] if headers else {}).items():
            self.send_header(name, value)
        if isinstance(body, dict | bytes):
            body = body if isinstance(body, bytes) else json.dumps(body).encode()
            self.send_header("Content-Length", str(len(body)))
            body = [body]
        else:
            self.close_connection = True
        self.end_headers()
        for chunk in body:
            self.wfile.write(chunk)

    def log_message(self, *arguments):
        pass


@contextmanager
def scripted(agent=SOLVES, user=ASKS, tls=None, **others):
    with Scripted({"agent": agent, "user": user, **others}) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
            server.url = server.url.replace("http:", "https:")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.over.set()
            server.shutdown()


def only_row(run):
    (row,) = run.episodes.to_pylist()
    return row
