# A smoke test of `vlm`, on the notebooks' small model.
smoke_test: true
chain: [stage1_scan, stage2_time, stage3_point, type_rule]
