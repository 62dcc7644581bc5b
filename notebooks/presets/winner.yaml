# The winning submission: `vlm` on two models, blended and snapped.
extends: vlm
chain: [stage1_scan, stage2_time, stage3_point, type_rule, ensemble, bbox_snap]
second:
  chain: [stage1_scan, stage2_time, stage3_point, type_rule]
  model: Qwen/Qwen3-VL-235B-A22B-Instruct
  serve: {tensor_parallel_size: 8, enable_expert_parallel: true}
