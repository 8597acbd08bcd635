"""What a user needs between two runs: errors to read, labels to check, and versions compared."""
