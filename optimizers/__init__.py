"""Ways to turn a Program and labelled rows into a better Program."""
