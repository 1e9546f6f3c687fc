"""The operations come from the compiler's tables."""
