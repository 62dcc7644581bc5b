"""A model in this process, through transformers, with llguidance holding it to the schema."""

import io
from typing import Any

import llguidance
import llguidance.hf
import llguidance.numpy
import numpy as np
import torch
import transformers
from PIL import Image
from qwen_vl_utils import fetch_image

from accident_lib import settings
from accident_lib.errors import RunError
from accident_lib.models import loading
from accident_lib.vlm.backends import TOP_LOGPROBS, Completion, Part
from accident_lib.vlm.frames import FEWEST_TOKENS, TOKEN_SIDE
from accident_lib.vlm.model import Model
from accident_lib.vlm.schemas import Schema

GREEDY = {"do_sample": False, "repetition_penalty": 1.0, "temperature": None, "top_p": None, "top_k": None}
COMPACT_JSON = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}


def load_model(name: str) -> tuple[Any, Any, Any]:
    transformers.logging.disable_progress_bar()
    place = str(settings.resolve(name)) if settings.resolve(name).is_dir() else name
    processor = transformers.AutoProcessor.from_pretrained(place)
    spread = "auto" if loading.device() == "cuda" else loading.device()  # over all GPUs
    network = transformers.AutoModelForImageTextToText.from_pretrained(
        place, dtype=loading.dtype("auto"), device_map=spread
    )
    vocabulary = llguidance.hf.from_tokenizer(processor.tokenizer, network.config.get_text_config().vocab_size)
    return processor, network.eval(), vocabulary


class KeepToSchema(transformers.LogitsProcessor):
    """Masks each step's logits, and notes the likeliest tokens before the mask, as vLLM does."""

    def __init__(self, vocabulary: Any, schema: Schema) -> None:
        # A weak model can go on adding decimals until its reply is cut off.
        properties = {
            name: each | {"multipleOf": 0.001} if each["type"] == "number" else each
            for name, each in schema["properties"].items()
        }
        grammar = llguidance.LLMatcher.grammar_from_json_schema(schema | {"properties": properties}, COMPACT_JSON)  # type: ignore[arg-type]
        self.matcher = llguidance.LLMatcher(vocabulary, grammar, log_level=0)
        self.mask = llguidance.numpy.allocate_token_bitmask(1, vocabulary.vocab_size)
        self.steps: list[tuple[int, dict[int, float]]] = []

    def __call__(self, _: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        logprobs = scores.float().log_softmax(-1).cpu()
        if logprobs.isnan().any():
            raise RunError("The model's logits are NaN: it overflows in 16 bits on this hardware. Try another model.")
        allowed = logprobs.numpy().copy()
        llguidance.numpy.fill_next_token_bitmask(self.matcher, self.mask)
        llguidance.numpy.apply_token_bitmask_inplace(allowed, self.mask)
        chosen = int(np.argmax(allowed))
        if not self.matcher.consume_token(chosen):
            raise RunError(f"Constrained decoding failed: {self.matcher.get_error()}")
        likeliest = [chosen, *logprobs[0].topk(TOP_LOGPROBS).indices.tolist()]
        self.steps.append((chosen, {token: float(logprobs[0, token]) for token in likeliest}))
        return torch.from_numpy(allowed).to(scores.device)


def model_inputs(processor: Any, parts: list[Part]) -> Any:
    content = [{"type": "text", "text": part} if isinstance(part, str) else {"type": "image"} for part in parts]
    text = processor.apply_chat_template([{"role": "user", "content": content}], add_generation_prompt=True)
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


class TransformersBackend:
    def __init__(self, model: Model) -> None:
        self.model = model
        with loading.using(load_model, model.name) as (_, network, _):
            self.context_tokens = getattr(network.config.get_text_config(), "max_position_embeddings", 0)

    def generate(self, parts: list[Part], schema: Schema) -> Completion:
        with loading.using(load_model, self.model.name) as (processor, network, vocabulary):
            inputs = model_inputs(processor, parts).to(network.device, network.dtype)
            guide = KeepToSchema(vocabulary, schema)
            ends = {"eos_token_id": vocabulary.eos_token, "pad_token_id": vocabulary.eos_token}
            network.generate(
                **inputs, logits_processor=[guide], max_new_tokens=self.model.reply_tokens, **GREEDY, **ends
            )
        steps = [step for step in guide.steps if step[0] != vocabulary.eos_token]
        tokens = [
            (vocabulary.decode_str([chosen]), {vocabulary.decode_str([token]): each for token, each in others.items()})
            for chosen, others in steps
        ]
        return {
            "text": vocabulary.decode_str([chosen for chosen, _ in steps]),
            "tokens": tokens if self.model.logprobs else [],
            "usage": {"prompt_tokens": inputs["input_ids"].shape[1], "reply_tokens": len(guide.steps)},
        }
