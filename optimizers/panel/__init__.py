"""`panel`: the best annotator that the labels allow."""
