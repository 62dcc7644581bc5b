# `focus` in this process on two T4s, each with its own copy of the model. It keeps within Kaggle's 12 hours.
extends: focus
model: Qwen/Qwen3-VL-4B-Instruct
backend: transformers
max_hours: 11
provisional: true
