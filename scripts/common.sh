# Sourced by the other scripts: moves to the top of the checkout, and finds a recent enough Rust.
# shellcheck shell=bash

set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

export CARGO_TARGET_DIR="${CARGO_TARGET_DIR:-$PWD/target}"

say() { printf '== %s\n' "$*" >&2; }

die() {
    printf '%s: %s\n' "${0##*/}" "$*" >&2
    exit 1
}

# Prints the comment at the top of a script, and exits with the status given.
usage() {
    sed -n '2,/^$/s/^# \{0,1\}//p' "scripts/${0##*/}" >&2
    exit "$1"
}

# A value from the [package] table of Cargo.toml.
manifest() { sed -n "s/^$1 = \"\(.*\)\"/\1/p" Cargo.toml | head -n 1; }

# Whether a version of Rust can build framepipe.
is_recent() { printf '%s\n' "$(manifest rust-version)" "$1" | sort -C -V; }

has_rust() { command -v cargo >/dev/null && is_recent "$(rustc -V 2>/dev/null | cut -d ' ' -f 2)"; }

# Selects the user's own Rust if it is recent enough, or else one that scripts/setup installs.
use_rust() {
    local folder
    has_rust && return
    for folder in "${CARGO_HOME:-$HOME/.cargo}/bin" /usr/bin \
        "${RUSTUP_HOME:-$HOME/.rustup}"/toolchains/*/bin; do
        if [[ -x $folder/cargo ]] && PATH="$folder:$PATH" has_rust; then
            export PATH="$folder:$PATH"
            return
        fi
    done
    return 1
}

# Where scripts/setup installs mediamtx, which Debian does not have.
mediamtx_prefix=$CARGO_TARGET_DIR/mediamtx

# Tells the tests where mediamtx is, or fails if there is none.
use_mediamtx() {
    local found
    found=$(PATH="$PATH:$mediamtx_prefix/bin" command -v "${FRAMEPIPE_MEDIAMTX:-mediamtx}") || return
    FRAMEPIPE_MEDIAMTX=$(realpath "$found")
    export FRAMEPIPE_MEDIAMTX
}

as_root() {
    if ((EUID == 0)); then
        "$@"
    else
        command -v sudo >/dev/null || die "needs root or sudo to run: $*"
        sudo "$@"
    fi
}

is_installed() { [[ $(dpkg-query -W -f '${db:Status-Status}' "$1" 2>/dev/null) == installed ]]; }

# Given to every call of apt.
apt_options=(-qq)

# The version that apt would install; empty if it has no such package.
candidate() {
    LC_ALL=C apt-cache "${apt_options[@]}" policy "$1" | sed -n '/(none)/d; s/^  Candidate: //p'
}

# Updates apt's lists, once. One unreachable repository need not stop the others from serving.
apt_update() {
    [[ -z ${apt_updated:-} ]] || return 0
    apt_updated=1
    as_root apt-get "${apt_options[@]}" update || say "apt could not update every list; going on"
}

# Installs those of the packages that are missing, and asks for no password if none is.
apt_install() {
    local package missing=()
    for package; do is_installed "$package" || missing+=("$package"); done
    ((${#missing[@]})) || return 0
    say "installing ${missing[*]}"
    apt_update
    as_root env DEBIAN_FRONTEND=noninteractive apt-get "${apt_options[@]}" install -y \
        --no-install-recommends --no-remove -o DPkg::Lock::Timeout=300 "${missing[@]}" >&2
}

# A compiler job can take 1.5 GB, and a Jetson Nano has four cores but only 2 or 4 GB.
jobs_that_fit=$(awk '/^MemTotal/ { print int($2 / 1500000) }' /proc/meminfo)
if ((jobs_that_fit < $(nproc))); then
    export CARGO_BUILD_JOBS="${CARGO_BUILD_JOBS:-$((jobs_that_fit > 0 ? jobs_that_fit : 1))}"
fi
