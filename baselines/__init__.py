"""The schemes that the agents are compared with."""
