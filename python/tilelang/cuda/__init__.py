"""Names that TileLang keeps apart for NVIDIA's GPUs."""
