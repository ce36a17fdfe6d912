"""What an agent is asked to do: the spaces, the step and the metrics of each environment."""
