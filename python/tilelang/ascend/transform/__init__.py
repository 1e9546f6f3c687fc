"""The Ascend scheduler. Tilewright has no named passes, so `z3_scheduler` is all that is here."""
