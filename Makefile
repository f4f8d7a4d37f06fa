VERSION := $(shell cat .python-version)
PYTHON ?= python$(VERSION)
BIN := .venv/bin
CPU_TORCH_INDEX := https://download.pytorch.org/whl/cpu
# Takes an index URL. With --no-deps, every other package comes from pip's default index.
install_torch = $(BIN)/python -m pip install --no-deps torch torchvision --index-url $(1)

.PHONY: demo test lint docs benchmark

demo: .venv/.runtime-installed
	@echo "Running the demo on a simulated rig. If it is interrupted, 'make demo' resumes it."
	$(BIN)/rainrig run recipes/cityscapes_windshield.yaml

# The drivers' emulators run in real time, so those tests get the cores to themselves.
test: lint docs
	tests/install-emulators.sh
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses=auto --maxprocesses=4 --dist=worksteal --ignore=tests/drivers
	OMP_NUM_THREADS=1 $(BIN)/pytest tests/drivers

lint: .venv/.dev-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/.dev-installed
	$(BIN)/mkdocs build --strict

benchmark: .venv/.dev-installed
	$(BIN)/python -m tests.benchmarks

# --no-compile defers byte-compilation to the first import, and most modules are never imported.
.venv/.runtime-installed: pyproject.toml .venv/pyvenv.cfg
ifdef TORCH_INDEX
	$(call install_torch,$(TORCH_INDEX))
else ifeq ($(origin TORCH_INDEX)$(shell command -v nvidia-smi),undefined)
	@echo "There is no NVIDIA driver, so trying torch's CPU build, which saves over 4 GB."
	@$(call install_torch,$(CPU_TORCH_INDEX)) --retries 0 --timeout 10 \
	|| echo "The CPU build is unavailable, so the default build is used instead."
endif
	@echo "Installing RainRig and its runtime dependencies."
	$(BIN)/python -m pip install --no-compile --editable .
	touch $@

.venv/.dev-installed: pyproject.toml .venv/pyvenv.cfg
	$(if $(TORCH_INDEX),$(call install_torch,$(TORCH_INDEX)))
	$(BIN)/python -m pip install --editable ".[dev]"
	touch $@

# uv reads .python-version, and downloads that interpreter if it is not installed.
.venv/pyvenv.cfg: .python-version
	@echo "Creating .venv with Python $(VERSION)."
	@if $(PYTHON) -c '' 2>/dev/null; then $(PYTHON) -m venv --clear .venv; \
	elif command -v uv >/dev/null; then uv venv --clear --seed .venv; \
	else echo "Python $(VERSION) is required. Install it, or run 'pipx install uv' and make will download it." >&2; exit 1; fi
