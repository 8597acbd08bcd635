"""From raw values and coders' votes to gold labels."""
