# Table 2, row 3.
extends: ablation/pointing
scene_hint: true
