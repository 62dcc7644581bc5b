# A smoke test of `winner`, on two small models and a small detector.
extends: demo/vlm
chain: [stage1_scan, stage2_time, stage3_point, type_rule, ensemble, bbox_snap]
second:
  chain: [stage1_scan, stage2_time, stage3_point, type_rule]
  model: HuggingFaceTB/SmolVLM2-256M-Video-Instruct
detector: detr
detector_side: 400
