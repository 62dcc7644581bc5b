"""Each provider's real client, against a loopback server that refuses what the service is documented to refuse.

No hosted service has been tried. Each rule cites its source; paths are in the `openai` and `pydantic_ai` packages.
"""

import json
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from footage import clock

import accident_lib
from accident_lib.devtools.fake_server import trial_reply
from accident_lib.errors import RunError
from accident_lib.vlm.providers import split_name

KEY = "the-providers-own-key"


def openai_refuses(body):
    # types/chat/completion_create_params.py: reasoning models reject max_tokens.
    # pydantic_ai/models/openai/_reasoning.py: sampling parameters are not supported while a model reasons.
    if "max_tokens" in body or (body.get("reasoning_effort") != "none" and {"temperature", "logprobs"} & body.keys()):
        return "Unsupported parameter."
    # types/shared_params/response_format_json_schema.py: only a strict schema is enforced.
    return "" if body["response_format"]["json_schema"]["strict"] else "Not strict."


def anthropic_refuses(body):
    # pydantic_ai/models/_anthropic_sampling.py, and the `anthropic` package's lib/_parse/_transform.py for the bounds.
    if "temperature" in body or '"minimum":' in json.dumps(body["output_config"]["format"]):
        return "Unsupported."
    return "" if "max_tokens" in body else "Field required."


def gemini_refuses(body):
    # google/genai/types.py, GenerationConfig: these are its names. OpenAI's, such as top_logprobs, are unknown to it.
    known = {
        "temperature",
        "maxOutputTokens",
        "responseMimeType",
        "responseJsonSchema",
        "responseModalities",
        "thinkingConfig",
    }
    return "Unknown name." if body["generationConfig"].keys() - known else ""


def dashscope_refuses(body):
    # Its own error message, as users report it. OpenRouter passes it on for the models that Alibaba serves.
    return "Range of top_logprobs should be [0, 5]" if body.get("top_logprobs", 0) > 5 else ""


def openrouter_refuses(body):
    # pydantic_ai/providers/openrouter.py: it takes only the older max_tokens.
    return "Unsupported." if "max_completion_tokens" in body else dashscope_refuses(body)


def ollama_refuses(body):
    # pydantic_ai/providers/ollama.py: neither max_completion_tokens nor a strict schema.
    return (
        "Unsupported." if "max_completion_tokens" in body or "strict" in body["response_format"]["json_schema"] else ""
    )


def llamacpp_refuses(body):
    # tools/server/utils.hpp in llama.cpp.
    return (
        "top_logprobs requires logprobs to be set to true"
        if "top_logprobs" in body and not body.get("logprobs")
        else ""
    )


SERVICES = {  # the path, the header with the key, and the rules
    "gpt-6.1-terra": ("/chat/completions", "Authorization", openai_refuses),
    "claude-sonnet-5-5": ("/v1/messages", "Authorization", anthropic_refuses),
    "gemini-3.5-flash": ("/v1beta/models/gemini-3.5-flash:generateContent", "X-Goog-Api-Key", gemini_refuses),
    "openrouter:qwen/qwen3-vl-32b-instruct": ("/chat/completions", "Authorization", openrouter_refuses),
    "dashscope:qwen3-vl-plus": ("/chat/completions", "Authorization", dashscope_refuses),
    "ollama:qwen3-vl:8b": ("/chat/completions", "Authorization", ollama_refuses),
    "llamacpp:any.gguf": ("/chat/completions", "Authorization", llamacpp_refuses),
}


def reply_to(path, body):
    parts = body["contents"][0]["parts"] if "contents" in body else body["messages"][0]["content"]
    texts = [{"type": "text", "text": part["text"]} for part in parts if "text" in part]
    said = {"collision": "yes", "accident_time": 3.7, "type": "head-on", "bbox_2d": [410, 420, 600, 610]}
    text = trial_reply({"messages": [{"content": texts}]}) or json.dumps(said)
    if "generateContent" in path:
        usage = {"promptTokenCount": 1000, "candidatesTokenCount": 20, "thoughtsTokenCount": 30}
        return {
            "candidates": [{"content": {"role": "model", "parts": [{"text": text}]}, "finishReason": "STOP"}],
            "usageMetadata": usage,
        }
    common = {"id": "1", "model": body["model"]}
    if "messages" in path:
        message = {"type": "message", "role": "assistant", "content": [{"type": "text", "text": text}]}
        return common | message | {"stop_reason": "end_turn", "usage": {"input_tokens": 1000, "output_tokens": 50}}
    choice = {"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": "stop"}
    usage = {"prompt_tokens": 1000, "completion_tokens": 50, "total_tokens": 1050}
    return common | {
        "object": "chat.completion",
        "created": 1,
        "provider": "Alibaba",
        "choices": [choice],
        "usage": usage,
    }


class Service(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        path, header, refuses = SERVICES[self.server.model]
        if KEY not in self.headers.get(header, ""):
            status, reply = 401, {"error": {"code": 401, "message": f"Wrong key: {self.headers.get(header)}"}}
        elif reason := ("" if self.path.partition("?")[0] == path else "Wrong path.") or refuses(body):
            status, reply = 400, {"error": {"code": 400, "message": reason}}
        else:
            status, reply = 200, reply_to(self.path, body)
        self.server.statuses.append(status)
        content = json.dumps(reply).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass


@pytest.fixture
def service(model, monkeypatch):
    """The model's provider, on loopback. Looking up any other host is recorded, and fails."""
    provider, _ = split_name(model)
    look_up = socket.getaddrinfo

    def loopback_only(host, *args, **options):
        if host not in ("127.0.0.1", b"127.0.0.1"):
            server.strangers.append(host)
            raise OSError("not on loopback")
        return look_up(host, *args, **options)

    with ThreadingHTTPServer(("127.0.0.1", 0), Service) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        server.model, server.statuses, server.strangers = model, [], []
        monkeypatch.setattr(socket, "getaddrinfo", loopback_only)
        monkeypatch.setenv(provider.url_variable, f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("OPENAI_API_KEY", "another-providers-key")
        monkeypatch.setenv(provider.key_variables[0], KEY)
        yield server
        server.shutdown()
    assert not server.strangers


@pytest.mark.parametrize("model", SERVICES)
def test_a_name_and_a_key_are_enough_for_focus(model, service, drawn):
    result = accident_lib.predict(drawn / "real_videos/t-bone.mp4", "focus", model=model)
    requests = len(service.statuses)
    assert service.statuses == [200] * requests and requests >= 6 and result.answer.status == "ok"
    assert "4 of 4 trial questions right" in str(result) and result.answer.evidence["candidates"][0]["verdict"] == 1
    assert f"{requests} requests, {requests * 1000:,} tokens in and {requests * 50} out" in str(result)
    assert ("$" in str(result)) == (not model.startswith(("dashscope", "ollama", "llamacpp")))


@pytest.mark.parametrize("model", ["gemini-3.5-flash", "claude-sonnet-5-5"])
def test_a_missing_or_wrong_key_is_named_and_never_shown(model, service, tmp_path, monkeypatch):
    variable = split_name(model)[0].key_variables[0]
    for key in ("", "a-wrong-secret"):
        monkeypatch.setenv(variable, key)
        with pytest.raises(RunError, match=f"Set {variable}") as raised:
            accident_lib.predict(clock(tmp_path / "a.mp4", 2), "focus", model=model)
        assert "a-wrong-secret" not in str(raised.value)
    assert service.statuses == [401]


def test_with_an_endpoint_no_name_leads_to_a_provider(monkeypatch):
    monkeypatch.setenv("ENDPOINT", "http://127.0.0.1:9/v1")
    assert [split_name(name) for name in SERVICES] == [(None, name) for name in SERVICES]
