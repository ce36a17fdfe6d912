"""Where episodes come from: the two simulated channels, and recordings."""
