# shellcheck shell=bash
# Sourced by scripts that fetch from Debian without changing the machine's packages.

# make_apt_root ROOT deb|deb-src SUITE...: fetches the suites' lists into ROOT, and sets `options`
# to what makes apt use them.
make_apt_root() {
    local root=$1 kind=$2 mirror suite
    shift 2
    # shellcheck disable=SC2016 # apt expands the field
    mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n 1p)
    if [[ -z $mirror ]]; then
        printf 'error: apt knows no Debian mirror\nhelp: run "apt-get update"\n' >&2
        exit 1
    fi

    mkdir -p "$root"/{etc/apt/preferences.d,var/{lib/apt/lists,cache/apt/archives}/partial,var/lib/dpkg}
    touch "$root/var/lib/dpkg/status"
    for suite; do
        echo "$kind [arch=amd64 signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $suite main"
    done >"$root/etc/apt/sources.list"
    options=(-o "Dir=$root" -o "Dir::State::status=$root/var/lib/dpkg/status" -o "APT::Sandbox::User=$(id -un)")
    apt-get "${options[@]}" -qq update
}
