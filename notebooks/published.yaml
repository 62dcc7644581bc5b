# The papers' tables, figure for figure, and the preset of ours that measures each row.
#   reference    the preset that differences are taken from; without it, the row above
#   parts        whether T, S and C are shown
#   columns      the names of a row's published figures
#   is_constant  the row of the constant guess: the one answer that scores best on the labels
#   stage        a stage of a `winner` run that measures the row too; `second: true` looks in its second run
methods:
  caption: >-
    Our methods beside both papers'. Published: the baseline on the public leaderboard, vlm on all 2,027 clips.
    The constant guess is the one answer that scores best on the measured clips.
  reference: vlm
  parts: true
  rows:
    - {label: constant guess, is_constant: true}
    - {label: baseline, preset: baseline, published: "0.2523"}
    - {label: vlm, preset: vlm, published: "0.5637", stage: type_rule}
    - {label: motion, preset: motion}
    - {label: focus, preset: focus}
table1:
  caption: "The winner's Table 1. Published: all 2,027 real clips, and the private leaderboard."
  reference: vlm
  parts: true
  columns: [Published T, Published S, Published C, Published, Published private]
  rows:
    - {label: Molmo-7B (organisers), published: "0.3430, 0.4880, 0.2930, 0.3580"}
    - {label: "32B, three stages", preset: vlm, published: "0.5603, 0.5350, 0.5994, 0.5637, 0.56740", stage: type_rule}
    - label: 235B, three stages
      preset: ablation/235b
      published: 0.5388, 0.5430, 0.5703, 0.5504, 0.55670
      stage: type_rule
      second: true
    - label: 9:1 ensemble
      preset: ablation/ensemble
      published: 0.5600, 0.5410, 0.5994, 0.5657, 0.56948
      stage: ensemble
    - {label: with box snap, preset: winner, published: "0.5600, 0.5441, 0.5994, 0.5669, 0.57080"}
table2:
  caption: "The winner's Table 2: each row adds to the one above. Published: the public leaderboard."
  rows:
    - {label: "Single call, 768 px, 2 fps", preset: ablation/single_call, published: "0.42238"}
    - {label: Stage 3 pointing, preset: ablation/pointing, published: "0.51594"}
    - {label: Scene hint, preset: ablation/scene_hint, published: "0.51810"}
    - {label: T-bone rule, preset: ablation/type_rule, published: "0.52276"}
    - {label: Stage 2 time refinement, preset: ablation/time_refinement, published: "0.53246"}
    - {label: "4 fps, 128 frames, 960 px", preset: vlm, published: "0.55215", stage: type_rule}
    - {label: "9:1 ensemble with 235B", preset: ablation/ensemble, published: "0.55415", stage: ensemble}
    - {label: Box snap, preset: winner, published: "0.55469"}
table3:
  caption: "The winner's Table 3: one call at 512 px. Published: the public leaderboard."
  rows:
    - {label: Qwen3-VL-4B, preset: ablation/512px_4b, published: "0.285"}
    - {label: Qwen3-VL-8B, preset: ablation/512px_8b, published: "0.365"}
    - {label: Qwen3-VL-32B, preset: ablation/512px_32b, published: "0.387"}
negatives:
  caption: "The winner's negative results that are only a setting. Published: the public leaderboard, or its words."
  reference: vlm
  rows:
    - {label: "32B, three stages", preset: vlm, published: "0.55215", stage: type_rule}
    - {label: 10 fps, preset: ablation/10fps, published: 0.009 lower}
    - {label: Stage 3 at 1024 px, preset: ablation/point_1024px, published: lower S}
    - {label: Stage 3 at 1280 px, preset: ablation/point_1280px, published: lower S}
    - {label: Cosmos-Reason2-8B, preset: ablation/cosmos, published: lower}
    - {label: Qwen3.5-35B-A3B, preset: ablation/qwen35, published: lower}
    - {label: InternVL3.5-8B, preset: ablation/internvl, published: lower}
    - {label: Gemma 3-27B, preset: ablation/gemma, published: lower}
    - {label: MiniCPM-V 4.5, preset: ablation/minicpm, published: lower}
