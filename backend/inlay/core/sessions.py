"""What `Conversation.session` can say about a native agent's own session."""

SESSION_STATES = {
    "live": "The agent's process is running.",
    "retained": "The agent's session is retained.",
    "restored": "The agent's session was claimed by another conversation.",
    "not-granted": "The agent's grant does not let it retain sessions.",
    "not-cleanly-closed": "The agent did not close cleanly, so its session was not kept.",
    "missing-history": "The agent saved no whole record of its session.",
    "unsupported-history": "The agent's record of its session could not be kept or used.",
    "capacity": "There was no room for the agent's session.",
    "expired": "The agent's session has expired.",
    "flow-settled": "The agent's session was kept only until its flow was settled.",
    "revoked": "An operator revoked the agent's session.",
    "evicted": "The agent's session made way for those of newer chats.",
}
