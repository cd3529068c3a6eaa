"""What models were asked for, and at what cost."""

from sqlalchemy import BigInteger, Double, Index, Integer, String, Table

from inlay.store.tables.fields import metadata, optional, partial_index, required

model_calls = Table(
    "model_call",
    metadata,
    required("id", Integer, primary_key=True),
    # For a guest, their issuer's.
    required("user_id", Integer),
    required("agent", String),
    required("model", String),
    required("at", Double),
    # When its turn ended. Until then the conversation holds it.
    required("counted_at", Double),
    required("input_tokens", BigInteger),
    required("output_tokens", BigInteger),
    required("cached_tokens", BigInteger),
    required("cache_write_tokens", BigInteger),
    required("reasoning_tokens", BigInteger),
    optional("cost", Double),
    optional("seller", String),
    Index("model_call_by_time", "counted_at"),
    Index("model_call_by_user", "user_id", "counted_at"),
    partial_index("model_call_unpriced", "id", where="seller IS NOT NULL"),
)
"""A Spend. It holds no text, so it outlives its conversation and still counts toward caps."""
