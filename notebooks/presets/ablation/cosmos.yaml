# A negative result: another backbone. The name and settings are untried. It is gated: accept its terms, and set HF_TOKEN.
extends: vlm
model: nvidia/Cosmos-Reason2-8B
