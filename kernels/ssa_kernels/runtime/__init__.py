"""What every method and task runs on: a model's tables, its interpreter, and the devices."""
