"""Events in, prompt out. Nothing here reads a file, a clock or the network."""
