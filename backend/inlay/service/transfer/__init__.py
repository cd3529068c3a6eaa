"""Conversations in and out: reading other products' exports and our own, and writing ours."""
