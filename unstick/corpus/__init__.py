"""After the comparison: labelling a corpus, and estimating its shares."""
