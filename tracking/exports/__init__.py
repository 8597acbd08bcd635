"""A Program as a folder: writing it, its card, loading it and registering it."""
