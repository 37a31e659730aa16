"""An adapter for each wire protocol."""
