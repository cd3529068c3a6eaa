"""The `[limits]` table."""

from pydantic import PositiveFloat, PositiveInt

from inlay.config.section import Section

MIB = 1024 * 1024


class Limits(Section):
    message_bytes: PositiveInt = MIB
    openai_request_bytes: PositiveInt = 24 * MIB
    json_values: PositiveInt = 100_000
    file_bytes: PositiveInt = 50 * MIB
    import_bytes: PositiveInt = 256 * MIB
    live_turns_per_user: PositiveInt = 16
    live_turns: PositiveInt | None = None
    native_processes: PositiveInt = 24
    native_processes_per_user: PositiveInt | None = None
    """Without it, two thirds of `native_processes`."""
    workspace_file_bytes: PositiveInt = 16 * MIB
    workspace_turn_bytes: PositiveInt = 64 * MIB
    workspace_bytes_per_user: PositiveInt = 8192 * MIB
    daily_tokens_per_user: PositiveInt | None = None
    daily_cost_per_user: PositiveFloat | None = None
    """In US dollars."""
    storage_bytes_per_user: PositiveInt = 4096 * MIB
    live_turns_per_guest: PositiveInt = 2
    daily_turns_per_guest: PositiveInt = 100
    daily_tokens_per_guest: PositiveInt = 500_000
    daily_tokens_per_issuer: PositiveInt = 20_000_000
    storage_bytes_per_guest: PositiveInt = 32 * MIB
    turn_deadline_s: PositiveFloat = 1800
    steps_per_turn: PositiveInt = 5000
    model_calls_per_turn: PositiveInt = 200
    flow_deadline_s: PositiveFloat = 3600
    invocations_per_flow: PositiveInt = 64
    flow_input_bytes: PositiveInt = 16 * MIB
    flow_reply_bytes: PositiveInt = 16 * MIB
