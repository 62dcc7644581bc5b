# A smoke test of `baseline`. Its model is the real one, but drawn cars say nothing of CLIP's accuracy.
extends: baseline
smoke_test: true
