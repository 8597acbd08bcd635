"""Datasets, Conditions, the runner and the Studies made with it."""
