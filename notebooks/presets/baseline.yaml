# The baseline paper: frame differences, optical flow and CLIP.
chain: [baseline]
