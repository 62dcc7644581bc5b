# A negative result: another backbone. The name and settings are untried.
extends: vlm
model: openbmb/MiniCPM-V-4_5
context_tokens: 32768
# This model runs code from its hub page. To allow that, put `serve: {trust_remote_code: true}` in PARAMS.
