"""How strongly a Model keeps to its prior, whatever its examples say (Chochlakis et al. 2024)."""
