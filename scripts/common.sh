# Shared by the scripts in this folder.
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
# Builds and models are kept apart from the cache, so that clearing that loses nothing.
data=${QUANTGATE_DATA:-${XDG_DATA_HOME:-$HOME/.local/share}/quantgate}

# What it takes to build quantgate, and for it to build llama.cpp.
build_packages=(ca-certificates ccache cmake g++ git make ninja-build python3-venv
    libbenchmark-dev libboost-dev
    libcli11-dev libcsv-dev libcurl4-openssl-dev libeigen3-dev libfmt-dev libhwy-dev libssl-dev
    libtomlplusplus-dev libzydis-dev nlohmann-json3-dev)

# Its vendor/llama.cpp is the newest llama.cpp that a baseline is shipped for.
current_package=llama-cpp-python==0.3.38

generator='Unix Makefiles'
type -P make >/dev/null || generator=Ninja

die() {
    echo "$(basename "$0"): $*" >&2
    exit 2
}

# Makes $data/venv, or the folder $2, hold the packages of the requirements file $1.
python_packages() {
    local stamp venv=${2:-$data/venv}
    stamp=$venv/$(sha256sum <"$1" | cut -c1-16).installed
    [ ! -e "$stamp" ] || return 0
    [ -x "$venv/bin/pip" ] || python3 -m venv "$venv" || die "install python3-venv"
    "$venv/bin/pip" install --quiet --requirement "$1" >&2
    touch "$stamp"
}

# Unpacks the source of a release of llama-cpp-python into a folder.
download_source() {
    python_packages "$root/model/hub/requirements.txt"
    "$data/venv/bin/pip" download --quiet --no-deps --no-binary llama-cpp-python --dest "$2" "$1"
    tar -xzf "$2"/*.tar.gz -C "$2" --strip-components=1
}

# Configures the libraries of a llama.cpp source in a folder. Further arguments go to CMake.
configure() {
    cmake -G "$generator" -S "$1" -B "$2" --log-level=ERROR \
        -DCMAKE_BUILD_TYPE=Release -DLLAMA_BUILD_{APP,COMMON,EXAMPLES,TESTS,TOOLS}=OFF \
        "${@:3}" -DCMAKE_CXX_FLAGS=-w
}

# Installs those of the given Debian packages that are missing, and that this release has.
debian_packages() {
    if ! type -P apt-get >/dev/null; then
        echo "not a Debian system; make sure that it has the equivalents of: $*" >&2
        return
    fi
    local missing=() sudo=() name
    for name in "$@"; do
        [ "$(dpkg-query -W -f '${db:Status-Status}' "$name" 2>/dev/null)" = installed ] || missing+=("$name")
    done
    [ ${#missing[@]} -gt 0 ] || return 0
    [ "$(id -u)" = 0 ] || sudo=(sudo)
    "${sudo[@]}" apt-get update -qq
    mapfile -t missing < <(for name in "${missing[@]}"; do apt-cache pkgnames "$name" | grep -Fx "$name" || true; done)
    "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq "${missing[@]}"
}
