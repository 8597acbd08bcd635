"""DSPy's own optimizers, set up to do their best at labelling."""
