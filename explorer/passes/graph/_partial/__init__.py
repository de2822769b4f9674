"""The parts of the partial evaluator. `evaluator.py` is the place to start reading."""
