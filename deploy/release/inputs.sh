# shellcheck shell=bash
# The arguments that build.sh and pack.sh share.

fail() {
    echo "$(basename "$0"): $1" >&2
    exit 2
}

# Sets registry, url and folder. The first two go into JSON and YAML unescaped, so they must be plain.
read_inputs() {
    (($# >= 3)) || fail "${usage:?}"
    registry=${1%/} url=${2%/} folder=$(realpath -m -- "$3")
    [[ $registry =~ ^[a-z0-9][a-z0-9.-]*(:[0-9]+)?(/[a-z0-9][a-z0-9._-]*)*$ ]] ||
        fail "REGISTRY must be a host and a path in lower case, with no scheme or tag"
    [[ $url =~ ^https?://[A-Za-z0-9._~%+:@/-]+$ ]] ||
        fail "URL must start with https:// or http://, and have no query or space"
    [[ ! -e $folder || (-d $folder && -z $(ls -A "$folder")) ]] ||
        fail "$folder is not an empty folder"
}

rust_target() {
    case $1 in
    amd64) echo x86_64-unknown-linux-gnu ;;
    arm64) echo aarch64-unknown-linux-gnu ;;
    *) fail "the architecture must be amd64 or arm64, not $1" ;;
    esac
}
