"""The state of the operator's pages. None of it checks who is calling: the API does."""
