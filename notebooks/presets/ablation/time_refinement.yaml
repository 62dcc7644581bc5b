# Table 2, row 5. Row 6 is `vlm`.
extends: ablation/type_rule
chain: [stage1_scan, stage2_time, stage3_point, type_rule]
