"""Simulated studies in which the truth is known. Each module lists its `CASES`, and error_rates.py runs them."""
