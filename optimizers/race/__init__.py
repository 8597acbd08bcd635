"""`race`: the best single prompt, for few calls."""
