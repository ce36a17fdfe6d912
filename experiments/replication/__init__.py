"""The two papers' claims, and every result that the manual shows."""
