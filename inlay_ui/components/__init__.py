"""What the pages are drawn from."""
