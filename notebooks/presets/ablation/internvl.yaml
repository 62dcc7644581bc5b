# A negative result: another backbone. The name and settings are untried.
extends: vlm
model: OpenGVLab/InternVL3_5-8B-HF
context_tokens: 32768
