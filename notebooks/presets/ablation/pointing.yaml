# Table 2, row 2. The paper gives this row no frame size of its own, so Stage 3 also sees 768 px.
extends: ablation/single_call
chain: [stage1_scan, stage3_point]
