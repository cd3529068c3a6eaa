import pytest

from inlay.core.definitions import FrozenAgent
from inlay.service.installation import ASSISTANT
from inlay.store.catalog import Catalog


def titled(title):
    return FrozenAgent(definition=ASSISTANT.model_copy(update={"title": title}), version=0)


async def test_a_version_whose_commit_was_lost_never_stands_in_for_the_next(store):
    catalog = Catalog()

    def publish_use_and_fail(transaction):
        number = catalog.add_version(transaction, titled("Lost"), "admin", draft=False)
        assert catalog.version(transaction.connection, ASSISTANT.id, number).definition.title == "Lost"
        raise LookupError

    with pytest.raises(LookupError):
        await store.write(publish_use_and_fail)
    number = await store.write(lambda each: catalog.add_version(each, titled("Stored"), "admin", draft=False))

    found = await store.read(lambda connection: catalog.version(connection, ASSISTANT.id, number))
    assert (number, found.definition.title) == (1, "Stored")
