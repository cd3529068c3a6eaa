"""The files that `inlay new` and `inlay codegen` write."""


def render(template: str, /, **values: object) -> str:
    from jinja2 import Environment, PackageLoader, StrictUndefined

    environment = Environment(
        loader=PackageLoader(__name__, "."), undefined=StrictUndefined, keep_trailing_newline=True
    )
    environment.filters["repr"] = repr
    return environment.get_template(f"{template}.jinja").render(values)
