"""What is common to all targets."""
