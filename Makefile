PYTHON ?= python3
PORT ?= 9092

.PHONY: broker
broker:
	$(PYTHON) -m tests.support.kafka --port $(PORT) $(ARGS)
