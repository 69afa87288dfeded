"""Run by `holdpace_service.storage.migrate`, which holds the connection, the transaction and the lock."""

from alembic import context

from holdpace_service.storage.columns import metadata

# The metadata lends its convention for naming constraints, and nothing else.
context.configure(
    connection=context.config.attributes["connection"], target_metadata=metadata, transactional_ddl=True
)
context.run_migrations()
