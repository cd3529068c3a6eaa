"""Coding agents that run as processes and speak the Agent Client Protocol."""
