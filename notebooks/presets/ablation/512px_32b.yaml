# Table 3.
extends: ablation/single_call
longest_side: 512
