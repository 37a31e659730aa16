"""Failures whose message is written for the person or model that can mend them."""


class UsageError(Exception):
    """Bad arguments, settings or stored data: exit code 2."""


class ToolError(Exception):
    """A call that could not be done. The message goes back to the model."""
