# A provider's Redis or Valkey Cluster, with TLS on both sides of the proxy.

# One endpoint is enough: Keyway learns the nodes from it. rediss:// means TLS.
cluster: rediss://cluster.example:6379
user: keyway
password_file: /run/secrets/redis-password
shard_tls:
  # Leave this out if the system already trusts the provider's certificates.
  ca: /run/secrets/provider-ca.pem

# Clients log in with the cluster's own users. SIGHUP picks up a renewed certificate.
listen: rediss://0.0.0.0:6380
listen_tls:
  certificate: /run/secrets/keyway.crt
  key: /run/secrets/keyway.key

# Prometheus sends the token as a bearer token, and a browser asks for it as the password.
admin: 0.0.0.0:9380
admin_token_file: /run/secrets/admin-token
