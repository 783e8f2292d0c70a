# Shorthand for `python3 tasks.py TASK`, which also runs on systems without make.
PYTHON ?= python3
TASKS := install demo repro test node lint ui serve bench wheel lock

.PHONY: $(TASKS)

$(TASKS):
	$(PYTHON) tasks.py $@ $(ONLY)
