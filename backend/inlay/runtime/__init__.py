"""Where and when turns run: dispatch, supervision, recovery and clean-up."""
