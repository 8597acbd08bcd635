"""Measures, intervals, tests and the verdict: pure functions of Predictions."""
