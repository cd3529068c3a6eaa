"""Graph agents: checking their definitions and walking them."""
