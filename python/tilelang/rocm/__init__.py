"""Lets programs that support AMD's GPUs too be imported. There is no target for those."""
