"""Real models and a real server. They prove the wiring, not the accuracy."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest
import tokenizers
import torch
import transformers
from footage import clock, run_stages
from hypothesis import given
from hypothesis import strategies as st

from accident_lib import TYPES
from accident_lib.errors import RunError
from accident_lib.pipeline.vllm_server import free_port, healthy
from accident_lib.runtime.processes import dies_with_parent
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


def test_a_missing_model_stops_the_run(tmp_path):
    (tmp_path / "empty").mkdir()
    with pytest.raises(RunError, match="Cannot load"):
        run_stages(clock(tmp_path / "a.mp4", 1), tmp_path, STAGES[:1], model=tmp_path / "empty")


def test_the_chain_runs_against_transformers_serve(tmp_path, monkeypatch):
    """That server ignores the schema, so its replies are unusable: each must arrive, be kept and be marked."""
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
        monkeypatch.setenv("ENDPOINT", f"http://127.0.0.1:{port}/v1")
        options = {"model": folder, "backend": "server", "max_fallback_share": 1.0, "reply_tokens": 8}
        answer = run_stages(clock(tmp_path / "a.mp4", 1), tmp_path, STAGES[:3], **options)["a.mp4"]
    finally:
        server.terminate()
        server.wait()
    assert answer.trace["exchanges"][0]["usage"]["prompt_tokens"] > 64 and answer.status.count("no usable") == 3


def test_the_baseline_gives_the_published_answer(shared, tmp_path):
    [answer] = run_stages(shared / "competition", tmp_path, ["baseline"], split="synthetic").values()
    assert answer.time == pytest.approx(18.5, abs=0.1)
    assert (answer.x, answer.y) == pytest.approx((0.468, 0.496), abs=0.02)
