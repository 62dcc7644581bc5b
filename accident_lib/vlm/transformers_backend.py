"""A model in this process, through transformers, with llguidance holding it to the schema."""

import io
from queue import Queue
from types import SimpleNamespace
from typing import Any, NamedTuple

import llguidance
import llguidance.hf
import llguidance.numpy
import numpy as np
import torch
import transformers
from PIL import Image
from qwen_vl_utils import fetch_image
from transformers.integrations.sdpa_attention import repeat_kv, sdpa_attention_forward

from accident_lib import settings
from accident_lib.errors import ClipError, RunError
from accident_lib.models import loading
from accident_lib.vlm.backends import Completion, Part
from accident_lib.vlm.frames import FEWEST_TOKENS, TOKEN_SIDE
from accident_lib.vlm.model import Model
from accident_lib.vlm.schemas import Schema

TOP_LOGPROBS = 20
COPY_SHARE = 0.65  # of a GPU's memory that a model's weights may fill, for each GPU to hold a copy
GREEDY = {"do_sample": False, "repetition_penalty": 1.0, "temperature": None, "top_p": None, "top_k": None}
COMPACT_JSON = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}


def repeated_heads_attention(module: Any, query: Any, key: Any, value: Any, *args: Any, **options: Any) -> Any:
    """PyTorch's attention, with keys and values repeated for each query head.

    transformers leaves that to PyTorch, which before Ampere GPUs then has only a kernel whose memory grows as tokens².
    """
    groups = query.shape[1] // key.shape[1]
    ungrouped = SimpleNamespace(is_causal=getattr(module, "is_causal", True))
    return sdpa_attention_forward(ungrouped, query, repeat_kv(key, groups), repeat_kv(value, groups), *args, **options)


def load_network(place: str, device_map: str) -> Any:
    if loading.device() == "cuda" and torch.cuda.get_device_capability() < (8, 0):
        transformers.AttentionInterface.register("sdpa", repeated_heads_attention)
    kind = transformers.AutoModelForImageTextToText
    return kind.from_pretrained(place, dtype=loading.dtype("auto"), device_map=device_map).eval()


def devices_for(place: str) -> list[str]:
    """Where each copy of a model goes. One that is too large for a single GPU is spread over all."""
    if loading.device() != "cuda":
        return [loading.device()]
    with torch.device("meta"):
        skeleton = transformers.AutoModelForImageTextToText.from_config(transformers.AutoConfig.from_pretrained(place))
    gpus = range(torch.cuda.device_count())
    room = min(torch.cuda.get_device_properties(gpu).total_memory for gpu in gpus)
    return [f"cuda:{gpu}" for gpu in gpus] if 2 * skeleton.num_parameters() <= COPY_SHARE * room else ["auto"]


class Copy(NamedTuple):
    processor: Any
    network: Any
    vocabulary: Any


def load_copies(name: str) -> Queue[Copy]:
    """A thread takes a copy from the queue for one request, so each GPU answers one at a time."""
    transformers.logging.disable_progress_bar()
    place = str(settings.resolve(name)) if settings.resolve(name).is_dir() else name
    copies: Queue[Copy] = Queue()
    for device in devices_for(place):
        processor = transformers.AutoProcessor.from_pretrained(place)
        network = load_network(place, device)
        vocabulary = llguidance.hf.from_tokenizer(processor.tokenizer, network.config.get_text_config().vocab_size)
        copies.put(Copy(processor, network, vocabulary))
    return copies


class KeepToSchema(transformers.LogitsProcessor):
    """Masks each step's logits, and notes the likeliest tokens before the mask."""

    def __init__(self, vocabulary: Any, schema: Schema) -> None:
        # A weak model can go on adding decimals until its reply is cut off.
        properties = {
            name: each | {"multipleOf": 0.001} if "number" in each["type"] else each
            for name, each in schema["properties"].items()
        }
        grammar = llguidance.LLMatcher.grammar_from_json_schema(schema | {"properties": properties}, COMPACT_JSON)  # type: ignore[arg-type]
        self.matcher = llguidance.LLMatcher(vocabulary, grammar, log_level=0)
        self.mask = llguidance.numpy.allocate_token_bitmask(1, vocabulary.vocab_size)
        self.steps: list[tuple[int, dict[int, float]]] = []

    def __call__(self, _: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        logprobs = scores.float().log_softmax(-1).cpu()
        if logprobs.isnan().any():
            raise ClipError("the model overflowed in 16 bits on this request")
        allowed = logprobs.numpy().copy()
        llguidance.numpy.fill_next_token_bitmask(self.matcher, self.mask)
        llguidance.numpy.apply_token_bitmask_inplace(allowed, self.mask)
        chosen = int(np.argmax(allowed))
        if not self.matcher.consume_token(chosen):
            raise RunError(f"Constrained decoding failed: {self.matcher.get_error()}")
        likeliest = [chosen, *logprobs[0].topk(TOP_LOGPROBS).indices.tolist()]
        self.steps.append((chosen, {token: float(logprobs[0, token]) for token in likeliest}))
        return torch.from_numpy(allowed).to(scores.device)


def model_inputs(processor: Any, parts: list[Part], template_options: dict[str, Any]) -> Any:
    content = [{"type": "text", "text": part} if isinstance(part, str) else {"type": "image"} for part in parts]
    text = processor.apply_chat_template(
        [{"role": "user", "content": content}], add_generation_prompt=True, **template_options
    )
    images = [Image.open(io.BytesIO(part)) for part in parts if isinstance(part, bytes)]
    if "Qwen" in type(processor).__name__:
        # qwen-vl-utils assumes patches of 14, and the processor must not resize a second time.
        patch, least = processor.image_processor.patch_size, FEWEST_TOKENS * TOKEN_SIDE**2
        images = [fetch_image({"image": image, "min_pixels": least}, image_patch_size=patch) for image in images]
        return processor(text=[text], images=images, do_resize=False, return_tensors="pt")
    if "SmolVLM" in type(processor).__name__:
        # One tile, not enlarged: by default each frame becomes up to 17 tiles of 512 px, a token for each 64 px square.
        squares = min(8, max(1, max(images[0].size) // 64))
        processor.image_seq_len, tile = squares**2, {"longest_edge": 64 * squares}
        whole = {"do_image_splitting": False, "size": tile, "max_image_size": tile}
        return processor(text=[text], images=[images], return_tensors="pt", **whole)
    return processor(text=[text], images=[images], return_tensors="pt")


def answer(copy: Copy, model: Model, parts: list[Part], schema: Schema) -> Completion:
    processor, network, vocabulary = copy
    inputs = model_inputs(processor, parts, model.request.get("chat_template_kwargs", {}))
    guide = KeepToSchema(vocabulary, schema)
    ends = {"eos_token_id": vocabulary.eos_token, "pad_token_id": vocabulary.eos_token}
    with torch.inference_mode():
        inputs = inputs.to(network.device, network.dtype)
        network.generate(**inputs, logits_processor=[guide], max_new_tokens=model.reply_tokens, **GREEDY, **ends)
    steps = [step for step in guide.steps if step[0] != vocabulary.eos_token]
    tokens = [
        (vocabulary.decode_str([chosen]), {vocabulary.decode_str([token]): each for token, each in others.items()})
        for chosen, others in steps
    ]
    return {
        "text": vocabulary.decode_str([chosen for chosen, _ in steps]),
        "tokens": tokens if model.logprobs else [],
        "usage": {"prompt_tokens": inputs["input_ids"].shape[1], "reply_tokens": len(guide.steps)},
    }


class TransformersBackend:
    def __init__(self, model: Model) -> None:
        if others := model.request.keys() - {"chat_template_kwargs"}:
            raise RunError(f"In this process, `request` takes only chat_template_kwargs, not {min(others)}.")
        self.model = model
        with loading.using(load_copies, model.name) as self.copies:
            copy = self.copies.get()
            self.context_tokens = getattr(copy.network.config.get_text_config(), "max_position_embeddings", 0)
            self.copies.put(copy)

    def generate(self, parts: list[Part], schema: Schema) -> Completion:
        copy = self.copies.get()
        try:
            return answer(copy, self.model, parts, schema)
        except torch.OutOfMemoryError:
            pass  # its traceback holds the tensors, so they can be freed only after this block
        finally:
            self.copies.put(copy)
        torch.cuda.empty_cache()
        raise ClipError("the GPU ran out of memory on this request (lower context_tokens)")
