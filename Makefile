PYTHON ?= python3
BIN := .venv/bin
# The pip-installed ROS marks the environment once it has set its library path, and a ROS that
# has been sourced would come before it. Neither may leak into .venv.
RUN := env -u _ROS_WHEELS_BOOTSTRAP_COMPLETE -u PYTHONPATH -u LD_LIBRARY_PATH -u AMENT_PREFIX_PATH

.PHONY: demo test test-slow lint coverage mutants bench

demo: .venv/demo.installed
	$(RUN) $(BIN)/crl-shield demo

test: .venv/dev.installed
	$(RUN) $(BIN)/python -m pytest -n 2 --dist loadfile

test-slow: .venv/dev.installed
	$(RUN) $(BIN)/python -m pytest -m slow

lint: .venv/dev.installed
	$(RUN) $(BIN)/ruff check .
	$(RUN) $(BIN)/ruff format --check .
	$(RUN) $(BIN)/mypy

# Every branch of safety/, with its numba kernels interpreted so that they can be traced. Then every
# branch of shield/, the supervisor among them, apart from the selector's compiled search.
coverage: .venv/dev.installed
	$(RUN) NUMBA_DISABLE_JIT=1 $(BIN)/python -m pytest tests/safety -q --cov=crl_shield/safety --cov-fail-under=100
	$(RUN) $(BIN)/python -m pytest tests/core -q --cov --cov-config=tests/core/coverage.ini --cov-fail-under=100

# Small changes to crl_shield/safety, one at a time. Lists each that tests/safety does not notice.
mutants: .venv/dev.installed
	$(RUN) $(BIN)/python tests/mutants.py

# The timing tables of docs/performance.md. Ray probes the network, so it gets only loopback.
bench: .venv/bench.installed
	$(RUN) unshare -rn sh -c 'ip link set lo up && $(BIN)/python benchmarks/page.py'

.venv/demo.installed: setup.py
	$(RUN) $(PYTHON) -m venv .venv
	$(RUN) $(BIN)/python -m pip install --quiet -e ".[demo]"
	touch $@

.venv/dev.installed: .venv/demo.installed
	$(RUN) $(BIN)/python -m pip install --quiet -e ".[demo,dev]"
	touch $@

# pip settles on XuanCe 1.4.2, whose P-DQN does not start. 1.4.4 asks for numpy 1, but runs on 2.
.venv/bench.installed: .venv/dev.installed
	$(RUN) $(BIN)/python -m pip install --quiet -e ".[demo,dev,bench]"
	$(RUN) $(BIN)/python -m pip install --quiet --no-deps xuance==1.4.4
	touch $@
