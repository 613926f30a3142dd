"""A stand-in for Claude's Messages and Message Batches endpoints, on loopback, for the real SDK to call.

It enforces the documented limits that the SDK does not, returns results out of order, and keeps a bill.
It also has OpenAI's chat completions, for the faults that a real server cannot be made to have.
"""

import json
import re
import threading
from collections import Counter
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlparse

KEY = "sk-ant-test-0123456789abcdefghij"
STATUS = {
    "invalid_request_error": 400,
    "authentication_error": 401,
    "billing_error": 402,
    "not_found_error": 404,
    "rate_limit_error": 429,
    "api_error": 500,
    "overloaded_error": 529,
}
_KEYS = {"model", "max_tokens", "system", "messages", "output_config"}


def said(text, stop_reason="end_turn"):
    content = [] if text is None else [{"type": "text", "text": text}]
    message = {
        "id": "msg_1",
        "type": "message",
        "role": "assistant",
        "model": "claude-haiku-5-5",
        "content": content,
    }
    usage = {"input_tokens": 10, "output_tokens": 2}
    return {
        "type": "succeeded",
        "message": {**message, "stop_reason": stop_reason, "stop_sequence": None, "usage": usage},
    }


def errored(kind, message="something went wrong"):
    return {"type": "errored", "error": {"type": "error", "error": {"type": kind, "message": message}}}


def completed(text, finish_reason="stop", **message):
    """Return the status and body of a chat completion."""
    choice = {"message": {"role": "assistant", "content": text, **message}, "finish_reason": finish_reason}
    usage = {"prompt_tokens": 10, "completion_tokens": 2, "prompt_tokens_details": {"cached_tokens": 8}}
    return 200, {"model": "served-1", "choices": [choice], "usage": usage}


def rejected(status, message="something went wrong", code=None):
    return status, {"error": {"message": message, "type": "invalid_request_error", "code": code}}


def inside(params, tag="text"):
    return re.search(f"<{tag}>\n(.*)\n</{tag}>", params["messages"][-1]["content"], re.DOTALL)[1]


class Service(ThreadingHTTPServer):
    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.respond = lambda params, turn: said('{"answer": 3}')
        """`turn` counts how often this same request has come before."""
        self.complete = lambda params, turn: completed('{"answer": 3}')
        """This answers in place of `respond` for OpenAI's protocol."""
        self.keys = set()
        """The keys that came with chat completions."""
        self.requests, self.billed, self.batches, self.creations = [], [], {}, []
        """`creations` are faults for the next batches: an error's type, `lost`, `lost_500` or `dropped`."""
        self.is_open, self.unknown_polls, self.results_cut = threading.Event(), 0, 0
        self.is_open.set()
        self.unlisted_polls = 0
        self.cached = []
        """These system prompts were marked for the cache. In `requests`, each is plain text."""
        self.running = set()
        """These batches do not end, whatever the others do."""
        self.lock, self._turns = threading.Lock(), Counter()

    def handle_error(self, *_):
        """A client that was killed."""

    def count(self, params):
        with self.lock:
            self.requests.append(params)
            self._turns[key := json.dumps(params)] += 1
            return self._turns[key] - 1

    def process(self, params):
        if isinstance(params.get("system"), list):
            [block] = params["system"]
            self.cached += [block["text"]] * (block.get("cache_control") == {"type": "ephemeral"})
            params = {**params, "system": block["text"]}
        turn = self.count(params)
        if not params.keys() <= _KEYS:
            return errored("invalid_request_error", "Extra inputs are not permitted")
        result = self.respond(params, turn)
        self.billed += [params] * (result["type"] == "succeeded")
        return result

    def create(self, requests):
        ids = [request["custom_id"] for request in requests]
        assert len(set(ids)) == len(ids) <= 100_000
        assert all(re.fullmatch(r"[a-zA-Z0-9_-]{1,64}", name) for name in ids)
        results = [
            {"custom_id": request["custom_id"], "result": self.process(request["params"])}
            for request in requests
        ]
        self.batches[name := f"msgbatch_{len(self.batches)}"] = (datetime.now(UTC).isoformat(), results[::-1])
        return name

    def describe(self, name, ended=True):
        (created, results), ended = self.batches[name], ended and self.is_open.is_set()
        ended = ended and name not in self.running
        counts = Counter(item["result"]["type"] if ended else "processing" for item in results)
        return {
            "id": name,
            "type": "message_batch",
            "processing_status": "ended" if ended else "in_progress",
            "request_counts": {
                key: counts[key] for key in ("processing", "succeeded", "errored", "canceled", "expired")
            },
            "created_at": created,
            "expires_at": created,
            "results_url": f"{self.url}/files/{name}" if ended else None,
        }


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def send(self, body, status=200):
        content = (body if isinstance(body, str) else json.dumps(body)).encode()
        self.send_response(status)
        for header in {
            "content-type": "application/json",
            "content-length": len(content),
            "retry-after": "0.01",
        }.items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(content)

    def fail(self, kind, message="something went wrong"):
        self.send(errored(kind, message)["error"], STATUS[kind])

    def is_known(self):
        if (
            key := self.headers.get("x-api-key")
            or self.headers.get("authorization", "").removeprefix("Bearer ")
        ) != KEY:
            self.fail("authentication_error", f"invalid key {key}")
        return key == KEY

    def do_POST(self):
        body, service = json.loads(self.rfile.read(int(self.headers["content-length"]))), self.server
        assert self.headers["content-type"] == "application/json"
        if self.path == "/v1/chat/completions":
            service.keys.add(self.headers["authorization"].removeprefix("Bearer "))
            status, content = service.complete(body, service.count(body))
            service.billed += [body] * (status == 200)
            self.send(content, status)
            return
        if not self.is_known():
            return
        if self.path == "/v1/messages":
            result = service.process(body)
            self.send(result["message"]) if "message" in result else self.fail(
                *result["error"]["error"].values()
            )
            return
        assert self.path == "/v1/messages/batches"
        fault = service.creations.pop(0) if service.creations else None
        name = service.create(body["requests"]) if fault in (None, "lost", "lost_500") else None
        if fault is None:
            self.send(service.describe(name, ended=False))
        elif fault not in ("lost", "dropped"):
            self.fail("api_error" if fault == "lost_500" else fault)

    def do_GET(self):
        address, service = urlparse(self.path), self.server
        name = address.path.rpartition("/")[2]
        if not self.is_known():
            return
        if name == "batches":
            names, query = list(service.batches)[::-1], parse_qs(address.query)
            names = names[names.index(query["after_id"][0]) + 1 :] if "after_id" in query else names
            page = [] if service.unlisted_polls else names[:2]
            service.unlisted_polls -= bool(service.unlisted_polls)
            ends = {"first_id": page[0], "last_id": page[-1]} if page else {}
            self.send({"data": list(map(service.describe, page)), "has_more": bool(names[2:]), **ends})
        elif address.path.startswith("/files/"):
            results, service.results_cut = service.batches[name][1][service.results_cut :], 0
            self.send("".join(json.dumps(item, ensure_ascii=False) + "\n" for item in results))
        elif service.unknown_polls or name not in service.batches:
            service.unknown_polls -= bool(service.unknown_polls)
            self.fail("not_found_error")
        else:
            self.send(service.describe(name))
