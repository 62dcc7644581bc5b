# Ours: the model looks only where motion or one coarse glance points.
extends: models/qwen
chain: [motion, focus, decide]
context_tokens: 16384
