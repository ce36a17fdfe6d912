"""The compiled inner loops of the channels and of the link."""
