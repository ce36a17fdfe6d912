"""Agents of BeamDesign-v0, which make up the vectors that they measure and serve."""
