# A negative result: another backbone. The name and settings are untried.
extends: vlm
model: Qwen/Qwen3.5-35B-A3B
serve: {default_chat_template_kwargs: {enable_thinking: false}}
