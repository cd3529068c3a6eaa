"""What a walk may believe of a conversation that came from a file."""

from typing import Any

from inlay.core.definitions import FrozenAgent
from inlay.core.errors import Invalid, TurnFailure
from inlay.core.schemas import checked_inputs
from inlay.store import Connection, Head
from inlay.store.log import bindings, reading


def trusted_scopes(connection: Connection, head: Head, agent: FrozenAgent) -> dict[str, dict[str, Any]]:
    """The current bindings. An imported one counts only if its user could have given it as an input."""
    scopes = reading.scopes(connection, head.key)
    if not head.imported_seq or not (scopes or agent.definition.inputs):
        return scopes
    own, declared = scopes.get("", {}), agent.definition.inputs
    pointers = bindings.current(connection, head.key)
    claimed = {name: own.pop(name) for name in list(own) if pointers["", name] <= head.imported_seq}
    allowed = declared or claimed.keys() - agent.definition.reserved_names
    given = {name: value for name, value in claimed.items() if name in allowed}
    try:
        inputs = checked_inputs({name: each for name, each in declared.items() if name not in own}, given)
    except Invalid as error:
        detail = f"This imported conversation cannot go on, so start a new one. {error.detail}"
        raise TurnFailure(error.code, detail) from None
    return {**scopes, "": inputs | own}
