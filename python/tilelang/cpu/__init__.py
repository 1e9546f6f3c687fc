"""Names that TileLang keeps apart for the CPU."""
