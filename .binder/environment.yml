# Binder adds these to its own environment, and then runs postBuild.
channels: [conda-forge]
dependencies:
  - python=3.11
  - redis-server
  - rabbitmq-server=4.2
  - postgresql=17
