# shellcheck shell=bash
# Sourced by the scripts that install and build. Leaves the shell at the top of the checkout.

set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

# Installs those of the given Debian packages that are missing.
install_packages() {
  local package missing=() apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq)
  if ! command -v dpkg-query >/dev/null; then
    echo "This is not Debian, so I assume that you have the equivalents of: $*" >&2
    return
  fi
  for package; do
    [[ $(dpkg-query -Wf '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] ||
      missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  ((EUID == 0)) || apt=(sudo "${apt[@]}")
  echo "Installing ${missing[*]}"
  "${apt[@]}" update
  "${apt[@]}" install -y --no-install-recommends "${missing[@]}" >/dev/null
}

install_build_packages() {
  install_packages g++ make cmake pkgconf libuv1-dev libssl-dev libspdlog-dev libyaml-cpp-dev \
    nlohmann-json3-dev libcli11-dev libcpp-httplib-dev
}

install_test_packages() {
  install_build_packages
  install_redis
  install_packages libgtest-dev libgmock-dev librapidcheck-dev openssl nutcracker \
    libnss-wrapper python3-pytest python3-pytest-xdist python3-pytest-timeout
  export PATH=$PATH:/usr/sbin # for nutcracker: only root has that folder on PATH
}

# Puts redis-server on PATH. Debian's package of that name would start a service on port 6379, where
# a Redis may already run. It holds only a link to a program in redis-tools, so make that link here.
install_redis() {
  command -v redis-cli >/dev/null && command -v redis-server >/dev/null && return
  install_packages redis-tools
  mkdir -p .cache/bin
  ln -sf /usr/bin/redis-check-rdb .cache/bin/redis-server
  export PATH=$PATH:$PWD/.cache/bin
}

# Makes an environment of conda-forge packages in .cache/NAME, unless it is there.
install_conda() {
  local folder=$PWD/.cache/$1
  shift
  [[ $(cat "$folder/.packages" 2>/dev/null) != "$*" ]] || return 0
  if ! command -v micromamba >/dev/null; then
    echo "micromamba is needed to install $* from conda-forge" >&2
    return 1
  fi
  rm -rf "$folder"
  micromamba create --quiet --yes --prefix "$folder" --channel conda-forge "$@" >/dev/null
  echo "$*" >"$folder/.packages"
}

# build FOLDER TARGETS [CMAKE OPTION...]
build() {
  local targets
  read -ra targets <<<"$2"
  cmake -B "$1" --log-level=WARNING "${@:3}" >/dev/null
  cmake --build "$1" --parallel "$(nproc)" --target "${targets[@]}"
}

# Builds the programs, unless KEYWAY_BIN names a folder that has them.
build_programs() {
  [[ -z ${KEYWAY_BIN:-} ]] || return 0
  install_build_packages
  build build "keyway keywayctl"
  export KEYWAY_BIN=$PWD/build/bin
}

# Tests mostly wait for servers, so more of them run at once than there are cores.
run_pytest() {
  /usr/bin/python3 -m pytest -q -n "${KEYWAY_TEST_JOBS:-$((2 * $(nproc)))}" "$@"
}
