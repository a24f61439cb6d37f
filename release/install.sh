#!/bin/sh
# Installs loopwright with its man page and completions. It needs no root, and changes none of your settings.
#
#   LOOPWRIGHT_PREFIX    where to install; by default ~/.local, so that the command is ~/.local/bin/loopwright
#   LOOPWRIGHT_DOWNLOAD  the address or the folder that has the archives; by default this release's page
set -eu

# Packing a release fills these in.
address=''
checksums=''

fail() {
    printf 'loopwright was not installed: %s\n' "$1" >&2
    exit 1
}

has() { command -v "$1" > /dev/null; }

choose_archive() {
    case $(uname -m) in
        x86_64 | amd64) processor=x64 ;;
        aarch64 | arm64) processor=arm64 ;;
        *) processor=$(uname -m) ;;
    esac
    program=loopwright extension=tar.gz
    case $(uname -s) in
        Linux) system=linux ;;
        Darwin)
            system=darwin
            # A shell under Rosetta takes an ARM Mac for an Intel one.
            if [ "$(/usr/sbin/sysctl -n hw.optional.arm64 2> /dev/null)" = 1 ]; then processor=arm64; fi
            ;;
        MINGW* | MSYS* | CYGWIN*) system=win32 program=loopwright.exe extension=zip ;;
        *) system=$(uname -s) ;;
    esac
    name=loopwright-$system-$processor
    archive=$name.$extension
    checksum=$(printf '%s\n' "$checksums" | while read -r sum file; do [ "$file" != "$archive" ] || echo "$sum"; done)
    [ -n "$checksum" ] || fail "this release has no binary for $system-$processor; build it from the source with cargo"
}

fetch() {
    case $1 in
        http://* | https://*)
            if has curl; then
                curl --fail --silent --show-error --location --retry 3 --connect-timeout 30 --speed-time 60 --output "$2" "$1"
            elif has wget; then
                wget -q -O "$2" "$1"
            else
                fail 'it takes curl or wget to download it'
            fi
            ;;
        *) cp -- "$1" "$2" ;;
    esac
}

sha256() {
    if has sha256sum; then sha256sum; else shasum -a 256; fi | cut -d ' ' -f 1
}

unpack() (
    cd "$work"
    if [ "$extension" = zip ]; then unzip -q "$archive"; else tar -xzf "$archive"; fi
)

# The old file is replaced in one step, so a loopwright that is running goes on, and a full disk leaves it whole.
put() {
    placed=$prefix/$2
    mkdir -p -- "${placed%/*}" && cp -- "$work/$name/$1" "$placed.new" && mv -f -- "$placed.new" "$placed" && return
    rm -f -- "$placed.new" 2> /dev/null || true
    fail "cannot write $placed; set LOOPWRIGHT_PREFIX to a folder of yours"
}

main() {
    [ $# = 0 ] || fail 'this script takes no arguments; LOOPWRIGHT_PREFIX says where to install'
    [ -n "${LOOPWRIGHT_PREFIX:-${HOME:-}}" ] || fail 'HOME is not set; set LOOPWRIGHT_PREFIX to a folder of yours'
    [ -n "$checksums" ] || fail 'this is the template of the script; use the install.sh of a release'
    prefix=${LOOPWRIGHT_PREFIX:-$HOME/.local}
    prefix=${prefix%/}
    from=${LOOPWRIGHT_DOWNLOAD:-${address:-$(dirname -- "$0")}}
    choose_archive

    work=$(mktemp -d)
    trap 'rm -rf "$work"' EXIT
    trap 'exit 130' HUP INT TERM
    fetch "${from%/}/$archive" "$work/$archive" || fail "cannot get $archive from $from; LOOPWRIGHT_DOWNLOAD can name another place"
    [ "$(sha256 < "$work/$archive")" = "$checksum" ] || fail "the $archive from $from is damaged, or is of another release than this script"
    unpack || fail "cannot unpack $archive"

    put loopwright.1 share/man/man1/loopwright.1
    put completions/loopwright.bash share/bash-completion/completions/loopwright
    put completions/loopwright.fish share/fish/vendor_completions.d/loopwright.fish
    put completions/loopwright.zsh share/zsh/site-functions/_loopwright
    put "$program" "bin/$program"

    version=$("$prefix/bin/$program" --version)
    printf 'Installed %s as %s\n' "$version" "$prefix/bin/$program"
    case :$PATH: in
        *":$prefix/bin:"*) ;;
        *) printf 'Add %s to your PATH, so that your shell finds it.\n' "$prefix/bin" ;;
    esac
    has bash || echo 'Install bash too: the agent runs its commands with it.'
}

# Nothing has happened before this line, so a download that breaks off does no harm.
main "$@"
