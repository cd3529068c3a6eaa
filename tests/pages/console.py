"""Finding things on the operator's pages."""

from tests.pages.driving import button

MARKUP = "<img src=/x onerror=alert(1)>"


def lines(page, table, text=""):
    return page.get_by_role("table", name=table, exact=True).locator("tbody tr").filter(has_text=text)


def link(within, name):
    return within.get_by_role("link", name=name, exact=True)


async def choose(page, name, value):
    await page.get_by_role("combobox", name=name, exact=True).select_option(value)


async def confirm(page, label):
    await button(page.get_by_role("dialog"), label).click()
