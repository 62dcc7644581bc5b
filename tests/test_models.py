"""Real models and a real server. They prove the wiring, not the accuracy."""

import json
import os
import subprocess
import sys
import threading
import time
from pathlib import Path
from types import SimpleNamespace

import pytest
import tokenizers
import torch
import transformers
from footage import clock, competition, run_stages
from hypothesis import given
from hypothesis import strategies as st

from accident_lib import TYPES
from accident_lib.errors import RunError
from accident_lib.pipeline.vllm_server import free_port, healthy
from accident_lib.runtime.processes import dies_with_parent
from accident_lib.vlm import transformers_backend
from accident_lib.vlm.bill import current_bill
from accident_lib.vlm.frames import visual_tokens

STAGES = ["stage1_scan", "stage2_time", "stage3_point", "type_rule"]
QWEN_PIXELS = {"patch_size": 16, "merge_size": 2, "size": {"shortest_edge": 65536, "longest_edge": 16777216}}
TEMPLATE = """{% for part in messages[0].content -%}
{{ part.text or '<|vision_start|><|image_pad|><|vision_end|>' }}{% endfor %}<|im_end|>"""


@given(st.integers(40, 6000), st.integers(40, 4400))
def test_our_token_count_is_the_image_processors(width, height):
    patches = transformers.Qwen2VLImageProcessor(**QWEN_PIXELS).get_number_of_image_patches(height, width, {})
    assert visual_tokens((width, height)) == patches // 4


def tiny_qwen(folder):
    letters = sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())
    inner = tokenizers.Tokenizer(tokenizers.models.BPE({letter: number for number, letter in enumerate(letters)}, []))
    inner.pre_tokenizer, inner.decoder = (
        tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False),
        tokenizers.decoders.ByteLevel(),
    )
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=inner, eos_token="<|im_end|>")
    marks = {
        "vision_start": "<|vision_start|>",
        "vision_end": "<|vision_end|>",
        "image": "<|image_pad|>",
        "video": "<|video_pad|>",
    }
    tokenizer.add_tokens(list(marks.values()), special_tokens=True)
    images, videos = transformers.Qwen2VLImageProcessor(**QWEN_PIXELS), transformers.Qwen3VLVideoProcessor()
    transformers.Qwen3VLProcessor(images, tokenizer, videos, chat_template=TEMPLATE).save_pretrained(folder)
    small = {"hidden_size": 32, "intermediate_size": 32}
    rope = {"rope_type": "default", "rope_theta": 1e4, "mrope_section": [4, 2, 2], "mrope_interleaved": True}
    heads = {"num_attention_heads": 2, "num_key_value_heads": 2, "head_dim": 16}
    config = transformers.Qwen3VLConfig(
        text_config=small | heads | {"vocab_size": 320, "num_hidden_layers": 1, "rope_parameters": rope},
        vision_config=small | {"depth": 1, "num_heads": 2, "out_hidden_size": 32, "deepstack_visual_indexes": [0]},
        **{f"{name}_token_id": tokenizer.convert_tokens_to_ids(mark) for name, mark in marks.items()},
    )
    torch.manual_seed(0)
    transformers.Qwen3VLForConditionalGeneration(config).save_pretrained(folder)
    return folder


def test_a_tiny_random_qwen_keeps_to_the_schema_and_to_our_token_count(tmp_path):
    model = {"model": tiny_qwen(tmp_path / "qwen"), "context_tokens": 98304}
    answer = run_stages(clock(tmp_path / "a.mp4", 2, size=(960, 540)), tmp_path, STAGES[:3], **model)["a.mp4"]
    assert answer.status == "ok" and sum(answer.evidence["types"][name] for name in TYPES) == pytest.approx(1)
    exchange = answer.trace["exchanges"][0]
    assert list(json.loads(exchange["reply"])) == ["point"]
    text_tokens = len(exchange["prompt"].encode()) + 2 + 3  # a token a byte, two line breaks and three marks
    assert exchange["usage"]["prompt_tokens"] - text_tokens == exchange["usage"]["visual_tokens"] == 510


def test_the_attention_for_older_gpus_equals_the_usual_one_and_leaves_no_heads_grouped(monkeypatch):
    torch.manual_seed(0)
    query, key, value = torch.randn(1, 8, 5, 16), torch.randn(1, 2, 5, 16), torch.randn(1, 2, 5, 16)
    module = SimpleNamespace(num_key_value_groups=4, is_causal=True)
    usual, _ = transformers_backend.sdpa_attention_forward(module, query, key, value, None)
    kernel, calls = torch.nn.functional.scaled_dot_product_attention, []
    monkeypatch.setattr(
        torch.nn.functional, "scaled_dot_product_attention", lambda *a, **k: calls.append(k) or kernel(*a, **k)
    )
    ours, _ = transformers_backend.repeated_heads_attention(module, query, key, value, None)
    assert torch.allclose(ours, usual, atol=1e-6) and not calls[0].get("enable_gqa")


@pytest.mark.parametrize(("fault", "reason"), [("overflow", "overflowed"), ("memory", "out of memory")])
def test_two_copies_answer_at_once_and_a_fault_costs_one_clip(fault, reason, tmp_path, monkeypatch):
    """Two copies on the CPU stand in for two GPUs."""
    together, networks = threading.Barrier(2, timeout=60), set()
    load_network = transformers_backend.load_network

    def first_request(network, _, output):
        if id(network) not in networks:
            networks.add(id(network))
            if together.wait() == 0:
                if fault == "memory":
                    raise torch.OutOfMemoryError
                output.logits.fill_(float("nan"))

    def load(*arguments):
        network = load_network(*arguments)
        network.register_forward_hook(first_request)
        return network

    monkeypatch.setattr(transformers_backend, "devices_for", lambda _: ["cpu", "cpu"])
    monkeypatch.setattr(transformers_backend, "load_network", load)
    data = competition(tmp_path / "data", ["highway"] * 4, 1)
    answers = run_stages(data, tmp_path, ["stage3_point"], model=tiny_qwen(tmp_path / "qwen"), trial=False)
    assert sorted(reason in answer.status for answer in answers.values()) == [False, False, False, True]


def test_a_missing_model_stops_the_run(tmp_path):
    (tmp_path / "empty").mkdir()
    with pytest.raises(RunError, match="Cannot load"):
        run_stages(clock(tmp_path / "a.mp4", 1), tmp_path, STAGES[:1], model=tmp_path / "empty")


def test_the_chain_runs_against_transformers_serve(tmp_path, monkeypatch):
    """That server ignores the schema, so no reply ends: each must arrive, be billed and be marked."""
    folder, port = str(tiny_qwen(tmp_path / "qwen")), free_port()
    command = [
        str(Path(sys.executable).with_name("transformers")),
        "serve",
        folder,
        "--host",
        "127.0.0.1",
        "--port",
        str(port),
    ]
    server = subprocess.Popen(dies_with_parent(command), env=os.environ | {"HF_HUB_OFFLINE": "1"})
    try:
        while not healthy(port):
            assert server.poll() is None
            time.sleep(0.2)
        monkeypatch.setenv("ACCIDENT_BILL", str(tmp_path / "bill"))
        monkeypatch.setenv("ENDPOINT", f"http://127.0.0.1:{port}/v1")
        options = {
            "model": folder,
            "backend": "server",
            "max_fallback_share": 1.0,
            "reply_tokens": 8,
            "request": {"max_tokens": 8},
            "trial": False,
        }
        answer = run_stages(clock(tmp_path / "a.mp4", 1), tmp_path, STAGES[:3], **options)["a.mp4"]
    finally:
        server.terminate()
        server.wait()
    assert answer.status.count("cut off") == 3 and current_bill().totals["prompt_tokens"] > 3 * 64


def test_the_baseline_gives_the_published_answer(shared, tmp_path):
    [answer] = run_stages(shared / "competition", tmp_path, ["baseline"], split="synthetic").values()
    assert answer.time == pytest.approx(18.5, abs=0.1)
    assert (answer.x, answer.y) == pytest.approx((0.468, 0.496), abs=0.02)
