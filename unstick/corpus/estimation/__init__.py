"""Figures about a labelled corpus, corrected by a random sample that people coded."""
