"""What the model can call, a file each."""
