"""Event handlers, and the little that they keep between events."""
