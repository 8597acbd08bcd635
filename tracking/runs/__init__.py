"""MLflow: the store, the runs and what they hold, and the UI."""
