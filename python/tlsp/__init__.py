"""The TileLang language server. It is a native program; these modules only start it."""

__version__ = "0.2.0"
