# The snap without the ensemble, so that its sweep needs one GPU.
extends: vlm
chain: [stage1_scan, stage2_time, stage3_point, type_rule, bbox_snap]
