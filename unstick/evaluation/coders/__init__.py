"""Reliability: the coders against each other, and the model against them."""
