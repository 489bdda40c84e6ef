# One proxy beside each instance of an application, reached over a Unix socket.

listen: unix:/run/keyway/keyway.sock
# Only the proxy's user and group may connect.
socket_permissions: 660
workers: 1

shards:
  - redis-1.example:6379
  - redis-2.example:6379
  - redis-3.example:6379

# Keyway's own login, with which it reads the map.
user: keyway
password_env: KEYWAY_PASSWORD

# The application needs no password: whoever can open the socket acts as this user.
default_client:
  user: app
  password_file: /run/secrets/app-password

# Many sidecars share a machine's memory with their applications.
limits:
  clients: 2000
  total_buffer_bytes: 512MB

log:
  format: json
