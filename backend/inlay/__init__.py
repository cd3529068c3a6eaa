"""Durable conversations with AI agents."""
