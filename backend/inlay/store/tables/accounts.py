"""The installation, its users and what they did."""

from sqlalchemy import BigInteger, Boolean, Double, Index, Integer, String, Table

from inlay.store.db.columns import ANY_TEXT, JsonText
from inlay.store.tables.fields import metadata, optional, required

settings = Table(
    "setting",
    metadata,
    required("name", String, primary_key=True),
    required("value", String),
)
"""Facts about the installation, such as the address that it last served on."""


users = Table(
    "users",
    metadata,
    required("id", Integer, primary_key=True),
    required("name", String, unique=True),
    required("operator", Boolean),
    required("disabled", Boolean, default=False),
    optional("password_hash", String),
    optional("oidc_subject", String, unique=True),
    required("created_at", Double),
    optional("name_key", String, index=True),
    # Set for those who use single sign-on, and put off each time that they sign in.
    optional("tokens_lapse_at", Double),
    optional("personal_instructions", ANY_TEXT),
    optional("issuer_id", Integer),
    # The one that a guest may use.
    optional("agent", String),
    # When to see whether a guest has left anything.
    optional("review_at", Double),
    Index("user_by_issuer", "issuer_id", "agent"),
    Index("user_by_review", "review_at"),
)
"""An account or, with an `issuer_id`, a guest."""


credentials = Table(
    "credential",
    metadata,
    required("id", String, primary_key=True),
    required("user_id", Integer, index=True),
    required("kind", String),
    required("secret_hash", String, unique=True),
    required("label", ANY_TEXT, default=""),
    required("created_at", Double),
    optional("expires_at", Double),
    # A guest's token ends with the credential that asked for it.
    optional("issued_with", String),
    optional("claims", JsonText),
)
"""An API token, a browser session or a one-time sign-in link. Only its hash is kept."""


sign_in_attempts = Table(
    "sign_in_attempt",
    metadata,
    required("id", Integer, primary_key=True),
    required("subject", String, index=True),
    required("at", Double),
)


storage_use = Table(
    "storage_use",
    metadata,
    required("user_id", Integer, primary_key=True, autoincrement=False),
    required("bytes", BigInteger),
)
"""The size of a user's files, and of their conversations as last counted."""


audit = Table(
    "audit",
    metadata,
    required("id", Integer, primary_key=True),
    required("at", Double),
    required("actor", String),
    required("action", String),
    required("subject", String),
    optional("detail", JsonText),
)
