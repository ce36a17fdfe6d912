"""wandb's sweep files, run with no server; and the sweeps that ship."""
