"""A small buggy project, and a scripted model that mends it."""
