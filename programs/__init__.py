"""Tasks, Programs, Models, Predictions and their measures."""
