# Table 3.
extends: ablation/512px_32b
model: Qwen/Qwen3-VL-4B-Instruct
