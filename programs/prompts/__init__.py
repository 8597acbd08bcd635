"""From a DSPy signature to the text that a Model reads."""
