"""An OpenAI-compatible server on loopback that answers from a script. It times and tests our side, never accuracy."""

import json
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

Body = dict[str, Any]
# From a request's body to the model's text, or to (status, raw body). Status 0 drops the connection.
Script = Callable[[Body], str | tuple[int, str]]


def asked_for(body: Body) -> dict[str, Any]:
    """The schema of each field that a request wants."""
    return body["response_format"]["json_schema"]["schema"]["properties"]


def default_reply(body: Body) -> str:
    """A valid answer to any of our questions: the first of a choice and the middle of a range."""

    def value(schema: dict[str, Any]) -> Any:
        if schema["type"] == "array":
            return [400, 400, 600, 600][: schema["minItems"]]
        return schema["enum"][0] if "enum" in schema else round((schema["minimum"] + schema["maximum"]) / 2, 2)

    return json.dumps({name: value(schema) for name, schema in asked_for(body).items()})


def completion(text: str) -> str:
    return json.dumps({"choices": [{"message": {"role": "assistant", "content": text}, "finish_reason": "stop"}]})


@contextmanager
def scripted_server(
    script: Script = default_reply, models: Sequence[str] = (), key: str = "", port: int = 0, context: int | None = None
) -> Iterator[str]:
    """Yield its ENDPOINT. With no `models` it answers for any."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            listing = [{"id": name, "max_model_len": context} for name in models]
            self.respond("/v1/models", lambda: (200, json.dumps({"data": listing})))

        def do_POST(self) -> None:
            body = self.rfile.read(int(self.headers["Content-Length"]))
            self.respond("/v1/chat/completions", lambda: script(json.loads(body)))

        def respond(self, path: str, answer: Callable[[], str | tuple[int, str]]) -> None:
            result: str | tuple[int, str]
            if self.path == "/health":
                result = 200, "ok"
            elif key and self.headers["Authorization"] != f"Bearer {key}":
                result = 401, f"wrong key: {self.headers['Authorization']}"
            else:
                result = answer() if self.path == path else (404, "not found")
            status, text = (200, completion(result)) if isinstance(result, str) else result
            if status:
                with suppress(ConnectionError):
                    self.send_response(status)
                    self.send_header("Content-Length", str(len(text.encode())))
                    self.end_headers()
                    self.wfile.write(text.encode())

        def log_message(self, format: str, *args: Any) -> None:
            pass

    class Server(ThreadingHTTPServer):
        request_queue_size = 128

    with Server(("127.0.0.1", port), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1"
        finally:
            server.shutdown()
