"""Many tasks, and their comparison."""
