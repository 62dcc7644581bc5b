# A negative result: another backbone. The name and settings are untried. Its weights take 67 GiB.
extends: vlm
model: Qwen/Qwen3.5-35B-A3B
request: {chat_template_kwargs: {enable_thinking: false}}
