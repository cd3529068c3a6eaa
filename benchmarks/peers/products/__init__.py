"""One adapter for each product."""
