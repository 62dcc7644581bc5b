# `winner` on the notebooks' small models. It proves the wiring, not the accuracy.
chain: [stage1_scan, stage2_time, stage3_point, type_rule, ensemble, bbox_snap]
second:
  chain: [stage1_scan, stage2_time, stage3_point, type_rule]
  model: HuggingFaceTB/SmolVLM2-256M-Video-Instruct
