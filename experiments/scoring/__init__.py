"""Playing an agent on fixed episodes, and the metrics and intervals of its result."""
