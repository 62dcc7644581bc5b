# Table 2, row 1: one call answers all three questions.
extends: vlm
chain: [stage1_scan]
fps: 2
longest_side: 768
scene_hint: false
