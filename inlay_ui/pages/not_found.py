"""Any address that names no page."""

import reflex as rx

from inlay_ui.components import kit
from inlay_ui.components.shell import plain_page


@rx.page("/404", title="Not found · Inlay")
def not_found() -> rx.Component:
    return plain_page(
        "Not found", kit.muted("There is no page at this address. Check it, or go back to the chat.")
    )
