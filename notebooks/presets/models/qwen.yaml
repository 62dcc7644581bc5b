# The model that `vlm` and `focus` share.
model: Qwen/Qwen3-VL-32B-Instruct-FP8
backend: server
context_tokens: 98304
