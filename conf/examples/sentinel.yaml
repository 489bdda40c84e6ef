# Two shards, each a primary with replicas, watched by the same three Sentinels.

# An address names the Sentinels, and then the primary as they know it.
shards:
  - sentinel://sentinel-1.example:26379+sentinel-2.example:26379+sentinel-3.example:26379/east
  - sentinel://sentinel-1.example:26379+sentinel-2.example:26379+sentinel-3.example:26379/west

# The shards need a password, so clients must give one too.
password_file: /run/secrets/redis-password
sentinel:
  password_file: /run/secrets/sentinel-password

listen: 0.0.0.0:6380
# Reads on this port go to replicas, and may be stale.
listen_readers: 0.0.0.0:6381

# A shard that is silent for this long fails its requests, instead of holding them.
timeout: 2s
