"""What the learners share: their training episodes, the optimiser and the resumable loop."""
