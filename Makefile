# Commands and variables: `make help` and docs/commands.md. This file keeps to what macOS's Make 3.81 understands.
BUILT_IN := BUILT_IN $(.VARIABLES)
-include local.mk

# Values reach Python unexpanded, so a path may hold spaces, quotes and $. Python checks the names that were typed.
TYPED := $(foreach name,$(.VARIABLES),$(if $(filter command,$(origin $(name))),$(name)))
LOCAL := $(filter-out $(BUILT_IN) TYPED,$(.VARIABLES))
$(foreach name,$(TYPED) $(LOCAL),$(eval override $(name) := $$(value $(name)))$(eval export $(name)))
ARGUMENTS := $(foreach name,$(filter-out %_KEY %_TOKEN,$(TYPED)),'$(name)=$(subst ','\'',$($(name)))')

MAKEFLAGS += --no-print-directory
.DEFAULT_GOAL := help

ifeq ($(PYTHON),)
  PY := .venv/bin/python
  READY := .venv/installed
  READY_TO_TEST := .venv/installed-for-tests
  export ACCIDENT_OWN_VENV := 1
else
  PY := "$$PYTHON"
endif

COMMANDS := demo submission estimate score decide analysis figures report ablation sweep bench data submit lab serve clean
.PHONY: help test test-soak test-vllm $(COMMANDS)

help: ## list the targets
	@awk -F':.*## ' '/^[a-z-]+:.*## / {printf "  make %-11s %s\n", $$1, $$2}' Makefile
	@echo "Presets: $(basename $(notdir $(wildcard notebooks/presets/*.yaml)))"

demo: ## [PRESET=baseline|focus|vlm|winner]: draw sample clips, run `motion` or a smoke test, write a report
submission: ## DATA=… [PRESET=motion MODEL=… BUDGET=… OUT=… LIMIT=… PARAMS=… parameter=value]: write OUT/submission.csv
estimate: ## the same variables: the requests, tokens, hours and dollars that the submission would take
score: ## PRED=… LABELS=… [METRIC=benchmark|winner|baseline]: print the scores, write OUT/score.json
decide: ## PRED="a.csv …" METADATA=… [SCORES="0.56 …" CALIBRATE=labels.csv]: improve predictions without their videos
analysis: ## [RUNS="new old.csv …" NAMES="New Old" LABELS=…]: compare runs, with intervals and breakdowns
figures: ## [SYNTHETIC=… RUNS=… LABELS=…]: both papers' figures and tables
report: ## [RUNS=one-run LABELS=…]: an offline page of clip cards
ablation: ## DATA=… [PRESET="row …"]: the winner's Tables 1-3, our methods and the sweeps
sweep: ## DATA=… VARY=parameter VALUES="1 2 3" [PRESET=motion]: a table and a curve of the score at each value
bench: ## [DATA=… PRESET="a …" AGAINST=other-checkout]: time per clip, start-up time and memory
data: ## [DATASET=competition|labelled]: download from Kaggle into data/
submit: ## [PRED=… METADATA=… MESSAGE=…]: validate a submission and upload it to Kaggle
lab: ## [MODEL=… ENDPOINT=…]: open the notebooks in JupyterLab
serve: ## [PRESET=vlm]: keep a vLLM server running for Jupyter
clean: ## [OUT=…]: remove runs; the cache and your data stay

$(COMMANDS): $(READY)
	@exec $(PY) -m accident_lib $@ $(ARGUMENTS)

test: $(READY_TO_TEST) ## lint, type-check and test
	$(PY) -m ruff check .
	$(PY) -m ruff format --check .
	$(PY) -m mypy accident_lib
	OMP_NUM_THREADS=1 $(PY) -m pytest --numprocesses=2 --dist=worksteal

test-soak: $(READY_TO_TEST) ## run 2,027 drawn clips, with and without five kills
	$(PY) -m pytest -m soak --capture=no

test-vllm: $(READY_TO_TEST) ## check our requests and arguments against vLLM itself (installs 9 GB)
	$(PY) -m pytest -m vllm

.venv/installed: pyproject.toml
	@python3 -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed as python3.")'
	python3 -m venv .venv
	$(PY) -m pip install --quiet --editable .
	@touch $@

.venv/installed-for-tests: .venv/installed
	$(PY) -m pip install --quiet --editable '.[test]'
	@touch $@
