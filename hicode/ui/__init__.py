"""The command line and the renderers. They only consume events."""
