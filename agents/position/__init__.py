"""Agents that choose a beam from the side information, such as the position of the user."""
