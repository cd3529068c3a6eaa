"""What runs a turn: the graph walk, models, tools and native agents."""
