"""The source of kind `rabbitmq`."""
