# Each target installs what it needs: uv into .tools/, and Python packages into .venv/.
UV := $(if $(shell uv --version 2>/dev/null),uv,.tools/bin/uv)
RUN := $(UV) run --frozen

.PHONY: demo test lint wheel airflow airflow-stop scale-out uv

demo: uv
	$(RUN) --no-dev swarmcast demo

test: uv
	scripts/install-programs || echo "Tests that need a missing program are named at the end."
	$(RUN) pytest --numprocesses=2 --dist=worksteal

lint: uv
	$(UV) lock --check
	$(RUN) ruff check .
	$(RUN) ruff format --check .
	$(RUN) mypy
	$(RUN) lint-imports

wheel: uv
	UV=$(UV) scripts/check-wheel

airflow: uv
	$(RUN) --no-dev --extra airflow python scripts/local_airflow.py start

airflow-stop: uv
	$(RUN) --no-dev --extra airflow python scripts/local_airflow.py stop

scale-out: uv
	scripts/install-programs
	$(RUN) pytest --capture=no tests/airflow/test_scale_out.py

uv: $(filter .tools/%,$(UV))

.tools/bin/uv:
	scripts/install-uv .tools
