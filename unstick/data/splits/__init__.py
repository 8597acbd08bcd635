"""Training, validation and test rows, with no leak between them."""
