# A negative result: another backbone. The name and settings are untried.
extends: vlm
model: nvidia/Cosmos-Reason2-8B
