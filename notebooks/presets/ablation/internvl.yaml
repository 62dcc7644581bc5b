# A negative result: another backbone. The name and settings are untried.
extends: vlm
model: OpenGVLab/InternVL3_5-8B-HF
context_tokens: 32768
# It spends 256 tokens on each 448 px tile, and cuts a frame into up to 13, so frames are fewer and smaller.
stage1_scan: {max_frames: 32, longest_side: 448}
stage2_time: {longest_side: 448}
