# A smoke test of `focus`, on the notebook's small model.
smoke_test: true
chain: [motion, focus, decide]
max_requests: 5
