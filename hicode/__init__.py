"""A terminal coding agent with hierarchical working memory."""

__version__ = "0.1.0"
__all__ = ["__version__"]
