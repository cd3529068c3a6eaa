"""Writing a typed client module from an agent version's signature."""

import re
from typing import Any

from datamodel_code_generator import (
    DataModelType,
    Error,
    Formatter,
    InputFileType,
    LiteralType,
    PythonVersion,
    generate,
)

from inlay.cli.templates import render
from inlay.core.definitions import AgentInfo, Schema
from inlay.core.errors import Invalid

# Only these keywords reach the generator. Some others make it import modules, and a schema may have come
# from an outside MCP server. Formats are left out because the values stay plain JSON.
_PLAIN = ("type", "enum", "const", "required")
_NESTED = ("items", "prefixItems", "additionalProperties", "anyOf", "oneOf", "allOf")
_NAMED = ("properties", "$defs", "definitions")


def client_module(agent: AgentInfo) -> str:
    signature = agent.signature
    required_inputs = [name for name, schema in signature.inputs.items() if "default" not in schema]
    names = _Names()
    outputs = {path: names.take(path, "Outputs") for path in signature.subagent_outputs}
    arguments = {tool: names.take(tool, "Arguments") for tool in signature.client_tools}
    definitions = {
        "Inputs": _record("Inputs", signature.inputs, required_inputs),
        "Bindings": _record("Bindings", signature.bindings),
        **{name: _record(name, signature.subagent_outputs[path]) for path, name in outputs.items()},
        **{
            name: {"type": "object", **_shape(signature.client_tools[tool].parameters, f"#/$defs/{name}")}
            for tool, name in arguments.items()
        },
    }
    types = _python_types(
        definitions,
        f'"""Version {agent.version} of the agent {agent.id}. Written by `inlay codegen`; do not edit."""',
    )
    names.taken.update(re.findall(r"^(?:class )?(\w+)", types, re.MULTILINE))
    return render(
        "client.py",
        agent=agent,
        name=names.take(agent.id, "Agent"),
        types=types.rstrip(),
        outputs_type=names.take("SubagentOutputs"),
        tools_type=names.take("Tools"),
        outputs=outputs,
        arguments=arguments,
        needs_inputs=bool(required_inputs),
    )


class _Names:
    """Class names that are valid and differ, whatever the ids that they are made from."""

    def __init__(self) -> None:
        self.taken = {"Inputs", "Bindings", "Any", "Callable", "Literal", "NotRequired", "TypedDict"}

    def take(self, source: str, suffix: str = "") -> str:
        name = "".join(word[0].upper() + word[1:] for word in re.findall(r"[A-Za-z0-9]+", source)) + suffix
        if not name.isidentifier():
            name = f"The{name}"
        while name in self.taken:
            name += "2"
        self.taken.add(name)
        return name


def _record(name: str, fields: dict[str, Schema], required: list[str] | None = None) -> Schema:
    properties = {field: _shape(each, f"#/$defs/{name}/properties/{field}") for field, each in fields.items()}
    return {
        "type": "object",
        "properties": properties,
        "required": required or [],
        "additionalProperties": False,
    }


def _shape(schema: Any, root: str) -> Any:
    """What a schema says of a value's type, with its references moved to `root`, where it will stand."""
    if isinstance(schema, list):
        return [_shape(each, root) for each in schema]
    if not isinstance(schema, dict):
        return schema
    shape = {key: schema[key] for key in _PLAIN if key in schema}
    shape |= {key: _shape(schema[key], root) for key in _NESTED if key in schema}
    for key in _NAMED:
        if key in schema:
            shape[key] = {name: _shape(each, root) for name, each in schema[key].items()}
    if (target := schema.get("$ref", "")) == "#" or target.startswith("#/"):
        shape["$ref"] = root + target[1:]
    return shape


def _python_types(definitions: dict[str, Schema], header: str) -> str:
    try:
        source = generate(
            {"$defs": definitions},
            input_file_type=InputFileType.JsonSchema,
            output_model_type=DataModelType.TypingTypedDict,
            target_python_version=PythonVersion.PY_311,
            enum_field_as_literal=LiteralType.All,
            use_closed_typed_dict=False,
            skip_root_model=True,
            allow_remote_refs=False,
            custom_file_header=header,
            additional_imports=["collections.abc.Callable", "typing.TypedDict", "inlay"],
            formatters=[Formatter.BUILTIN],
        )
    except Error as error:
        raise Invalid(f"The agent's schemas cannot be turned into types: {error}") from None
    assert isinstance(source, str)
    return source
