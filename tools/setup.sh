# Sourced by the scripts that set up, build and test on Debian or Ubuntu.
# shellcheck shell=bash

repository=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

# Installs those of the named packages that are missing, as root or through sudo.
install_packages() {
  local package missing=() as_root=()
  for package in "$@"; do
    [[ $(dpkg-query -W -f '${db:Status-Status}\n' "$package" 2>/dev/null) =~ (^|$'\n')installed ]] || missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0
  if ! command -v apt-get >/dev/null; then
    echo "This is not Debian or Ubuntu, so make sure that you have the likes of: ${missing[*]}" >&2
    return 0
  fi
  ((EUID == 0)) || as_root=(sudo)
  echo "Installing ${missing[*]}" >&2
  "${as_root[@]}" apt-get update -qq >&2
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}" >&2
}

libraries=(
  libasio-dev libc6-dev libcli11-dev libcurl4-openssl-dev libedit-dev libexif-dev libfmt-dev libhwloc-dev libjpeg-dev
  libmicrohttpd-dev libpcre2-dev libpng-dev libprotobuf-dev libssl-dev libutf8proc-dev libxsimd-dev libxxhash-dev
  nlohmann-json3-dev
)

# GCC and CMake are not among them, since most systems' packages are too old.
install_build_packages() {
  if ! type cmake "${CXX:-c++}" &>/dev/null; then
    echo "Building dllama takes GCC 16 and CMake 4.4; install them first" >&2
    return 1
  fi
  install_packages binutils ca-certificates make pkg-config protobuf-compiler "${libraries[@]}"
}

# One job for each CPU, as far as the memory allows: a compiler takes up to a gigabyte.
job_count() {
  awk -v cpus="$(nproc)" '/MemAvailable/ { jobs = int($2 / 1e6); print (jobs < 1 ? 1 : jobs < cpus ? jobs : cpus) }' \
    /proc/meminfo
}

# build FOLDER TARGET [CMAKE FLAGS]
build() {
  cmake -S "$repository" -B "$repository/$1" --log-level=WARNING "${@:3}" >&2
  cmake --build "$repository/$1" --target "$2" --parallel "$(job_count)" >&2
}

# listening_address PID LOG: waits until that worker listens, and prints where.
listening_address() {
  until grep -oP '^Listening on \K.*' "$2"; do
    kill -0 "$1" 2>/dev/null || { cat "$2" >&2; return 1; }
    sleep 0.1
  done
}
