# A negative result. The paper gives only the rate; here a pass still spans 32 s at full size.
extends: vlm
fps: 10
max_frames: 320
context_tokens: 180224
