"""The database: tables, the log writer and queries."""
