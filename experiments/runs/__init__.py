"""Loading an agent with its weights, and keeping runs in folders and in wandb."""
