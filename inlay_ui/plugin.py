"""The one place that edits what Reflex generates. The build fails if a new Reflex moves these lines."""

import re
from collections.abc import Callable
from typing import Any

from reflex.plugins import Plugin

_BAKED_ADDRESS = "const endpoint = new URL(url_str);"
_PAGE_ADDRESS = """const endpoint = new URL(new URL(url_str).pathname, globalThis.location?.href ?? url_str);
  if (url_str.startsWith("ws")) endpoint.protocol = endpoint.protocol.replace("http", "ws");
  return endpoint;"""
_RETRY = "const retryConnect = (error) => {"
_RETRY_IF_SIGNED_IN = _RETRY + ' if (document.querySelector("[data-signed-in=false]")) return;'
_CHUNK_GROUPS = "groups: ["
_ONE_SHARED_CHUNK = 'groups: [{ name: "shared", minShareCount: 2 },'
_PLUGINS = "plugins: ["
# Chromium then compiles these scripts whole, and keeps all of that in its cache (see preloads.py).
# The comment counts only at the very top, and Vite would put code of its own before a banner.
_WITH_COMPILE_HINT = """plugins: [{ name: "compile-hint", generateBundle: { order: "post", handler(_, files) {
  for (const file of Object.values(files))
    if (file.isEntry || file.name === "shared") file.code = `//# allFunctionsCalledOnLoad\\n${file.code}`;
} } },"""
_ALIASES = "alias: ["
_STAND_INS = {"entities": "syntax/entities.js", "@emotion/react": "elements.js"}
_WITH_STAND_INS = _ALIASES + "".join(
    f'{{ find: "{package}", replacement: fileURLToPath(new URL("./public/js/{module}", import.meta.url)) }},'
    for package, module in _STAND_INS.items()
)


def _replacing(old: str, new: str) -> Callable[[str], str]:
    def replace(source: str) -> str:
        if new in source:
            return source
        if source.count(old) != 1:
            raise RuntimeError(f"Reflex no longer generates `{old}`; update {__name__}.")
        return source.replace(old, new)

    return replace


def _without_direct_eval(source: str) -> str:
    """The pages' policy forbids `eval` anyway, and a direct call keeps the minifier from shortening names."""
    return re.sub(r"(?<![\w.])eval\(", "globalThis.eval(", source)


class SameOriginPlugin(Plugin):
    """Makes a page talk to the server that served it, so one build works on any port and behind a proxy.

    A reader who is not signed in is refused that socket, so their page does not ask again.
    """

    def pre_compile(self, **context: Any) -> None:
        context["add_modify_task"]("utils/state.js", _replacing(_BAKED_ADDRESS, _PAGE_ADDRESS))
        context["add_modify_task"]("utils/state.js", _replacing(_RETRY, _RETRY_IF_SIGNED_IN))


class SmallBundlePlugin(Plugin):
    """Puts all that pages share into one script, and leaves out packages that a few lines replace.

    Otherwise a page asks for twenty scripts, some holding one icon.
    """

    def pre_compile(self, **context: Any) -> None:
        context["add_modify_task"]("vite.config.js", _replacing(_CHUNK_GROUPS, _ONE_SHARED_CHUNK))
        context["add_modify_task"]("vite.config.js", _replacing(_PLUGINS, _WITH_COMPILE_HINT))
        context["add_modify_task"]("vite.config.js", _replacing(_ALIASES, _WITH_STAND_INS))
        context["add_modify_task"]("utils/state.js", _without_direct_eval)
