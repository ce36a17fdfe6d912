"""Agents that need only beam powers, and so serve any channel, codebook or log."""
