"""Models turn prompts into label probabilities, or into text."""
