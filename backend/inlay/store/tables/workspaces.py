"""What is known of a coding agent's workspace besides its `changes` rows."""

from sqlalchemy import Integer, String, Table

from inlay.store.db.columns import JsonText
from inlay.store.tables.fields import metadata, optional, required

workspaces = Table(
    "workspace",
    metadata,
    required("conversation", Integer, primary_key=True),
    # The commit of the client's repository on which every branch of the conversation began.
    optional("base", String),
    required("not_stored", JsonText, default=[]),
    # The running turn's changes so far. Whoever settles the turn makes them its row.
    optional("checkpoint", JsonText),
)
