# Table 1: the winner's second run on its own.
extends: vlm
model: Qwen/Qwen3-VL-235B-A22B-Instruct
serve: {tensor_parallel_size: 8, enable_expert_parallel: true}
