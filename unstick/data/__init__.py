"""Datasets: reading files, turning them into labelled rows, and splitting those."""
