# `focus` on the notebook's small model. It proves the wiring, not the accuracy.
chain: [motion, focus, decide]
max_requests: 5
