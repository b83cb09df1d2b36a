"""The lab's Redis, RabbitMQ and PostgreSQL, and the redirection of connections to them."""
