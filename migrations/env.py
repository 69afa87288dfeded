"""Run by `holdpace_service.storage.migrate`, which holds the connection, the transaction and the lock."""

from alembic import context

context.configure(connection=context.config.attributes["connection"], transactional_ddl=True)
context.run_migrations()
