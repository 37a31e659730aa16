"""Files, processes, checkpoints and the check."""
