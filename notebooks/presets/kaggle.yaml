# `focus` in-process on two T4s: 9 GB of float16 weights, spread over both.
extends: focus
model: Qwen/Qwen3-VL-4B-Instruct
backend: transformers
