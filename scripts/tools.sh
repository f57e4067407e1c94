# shellcheck shell=bash
# Sourced by scripts that need the folder in which `scripts/install` keeps outside tools.
export VERVE_TOOLS=${VERVE_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/verve}
