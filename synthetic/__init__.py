"""Synthetic data and emulated hardware, shared by the tests, benchmarks and recipes."""
