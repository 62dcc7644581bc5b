# The default: collisions from their physics, on a CPU.
chain: [motion, decide]
