# A negative result: a larger frame for Stage 3.
extends: vlm
stage3_point: {longest_side: 1280}
