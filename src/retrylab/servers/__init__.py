"""The lab's Redis and RabbitMQ, and the redirection of connections to them."""
