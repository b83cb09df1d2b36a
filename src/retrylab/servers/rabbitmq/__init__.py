"""The lab's RabbitMQ, which starts when an `amqp://` address first needs it."""
