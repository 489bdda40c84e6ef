# Keyway's settings, shared by keyway and keywayctl. configuration.md lists every key.
# Check this file with `keyway -c FILE --check`, and apply it with `systemctl reload keyway`.

# Name your servers with one of these two. Keyway does not start until you have.
#
# Plain Redis or Valkey servers. The list seeds the first map; after that, slots move only by
# `keywayctl add` and `keywayctl remove`.
# shards: [127.0.0.1:7001, 127.0.0.1:7002, 127.0.0.1:7003]
#
# Or any nodes of a Redis or Valkey Cluster.
# cluster: [127.0.0.1:7001]

# The shards' password, if they have one. The service reads KEYWAY_PASSWORD=... from the file
# `environment` beside this one, which only root needs to be able to read.
# password_env: KEYWAY_PASSWORD

# Where clients connect. Beyond loopback, the shards must need a password.
listen: 127.0.0.1:6380

# The dashboard, /metrics, /healthz and /readyz. Beyond loopback, also set admin_token.
admin: 127.0.0.1:9380
