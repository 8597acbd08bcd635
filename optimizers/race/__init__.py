"""`race`: one prompt, with the rules that the codebook left out."""
