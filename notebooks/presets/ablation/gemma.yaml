# A negative result: another backbone. The name and settings are untried.
extends: vlm
model: google/gemma-3-27b-it
