# Table 2, row 4.
extends: ablation/scene_hint
chain: [stage1_scan, stage3_point, type_rule]
