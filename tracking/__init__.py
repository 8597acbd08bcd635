"""Where results go: MLflow runs, the report and exports."""
