# The winner's three stages and type rule, on one model.
extends: models/qwen
chain: [stage1_scan, stage2_time, stage3_point, type_rule]
