"""Find out whether a better prompt really fixes a model's labelling errors."""
