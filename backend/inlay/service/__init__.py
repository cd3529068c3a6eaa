"""Use cases with their access checks, shared by the API and the command line."""
