"""An OpenAI-compatible server on loopback that answers from a script. It times and tests our side, never accuracy."""

import json
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from accident_lib.vlm import trial
from accident_lib.vlm.schemas import example_reply

Body = dict[str, Any]
# From a request to the model's text, or to (status, raw body) and perhaps headers. Status 0 drops the connection.
Response = str | tuple[Any, ...]
Script = Callable[[Body], Response]


def asked_for(body: Body) -> dict[str, Any]:
    """The schema of each field that a request wants."""
    return body["response_format"]["json_schema"]["schema"]["properties"]


def default_reply(body: Body) -> str:
    """A valid answer to any of our questions."""
    return example_reply({"properties": asked_for(body)})


def texts_of(body: Body) -> list[str]:
    return [part["text"] for part in body["messages"][0]["content"] if part["type"] == "text"]


def trial_reply(body: Body) -> str:
    """The right answer to a request of a model's trial; empty for any other request."""
    texts = texts_of(body)
    if not trial.is_trial(texts[-1]):
        return ""
    box = [round(1000 * side) for side in trial.SQUARE]
    if "bbox_2d" in texts[-1]:
        return json.dumps({"bbox_2d": box})
    if "point" in texts[-1]:
        return json.dumps({"point": [(box[0] + box[2]) // 2, (box[1] + box[3]) // 2]})
    has_square = len(texts) > trial.FRAMES
    return json.dumps({"seen": "yes", "time": trial.FIRST_WITH_SQUARE} if has_square else {"seen": "no", "time": None})


def completion(text: str) -> str:
    return json.dumps({"choices": [{"message": {"role": "assistant", "content": text}, "finish_reason": "stop"}]})


@contextmanager
def scripted_server(
    script: Script = default_reply,
    models: Sequence[str] = (),
    key: str = "",
    port: int = 0,
    context: int | None = None,
    passes_trial: bool = True,
) -> Iterator[str]:
    """Yield its ENDPOINT. With no `models` it answers for any. The script sees a trial only without `passes_trial`."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            listing = [{"id": name, "max_model_len": context} for name in models]
            self.respond("/v1/models", lambda: (200, json.dumps({"data": listing})))

        def do_POST(self) -> None:
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            self.respond("/v1/chat/completions", lambda: (passes_trial and trial_reply(body)) or script(body))

        def respond(self, path: str, answer: Callable[[], Response]) -> None:
            result: Response
            if self.path == "/health":
                result = 200, "ok"
            elif key and self.headers["Authorization"] != f"Bearer {key}":
                result = 401, f"wrong key: {self.headers['Authorization']}"
            else:
                result = answer() if self.path == path else (404, "not found")
            status, text, *headers = (200, completion(result)) if isinstance(result, str) else result
            if status:
                with suppress(ConnectionError):
                    self.send_response(status)
                    for name, value in (headers[0] if headers else {}).items():
                        self.send_header(name, value)
                    self.send_header("Content-Type", "application/json")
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
