#!/bin/sh
# Writes src/sys.rs from the headers of libfabric 1.17, the oldest release that the provider supports.
# Later releases only append to these structures. Needs Debian 12's bindgen and libfabric-dev.
set -eu
cd "$(dirname "$0")"
output=../src/sys.rs

bindgen libfabric.h --output "$output" \
    --disable-header-comment \
    --raw-line '//! The C interface of libfabric, generated from its headers by bindings/generate.sh.' \
    --raw-line '#![allow(dead_code, non_camel_case_types, unsafe_code, clippy::undocumented_unsafe_blocks)]' \
    --raw-line '#![allow(clippy::type_complexity)]' \
    --raw-line 'use std::ffi::*;' \
    --raw-line 'pub type fi_ops_collective = c_void;' \
    --allowlist-var 'typed_.*' \
    --allowlist-type 'fi_provider|fi_cq_(msg_|data_|tagged_)?entry|fid_(fabric|domain|av|mr|cq|cntr|ep|eq)' \
    --blocklist-type 'fi_ops_collective' \
    --opaque-type 'fid_(nic|pep|wait|poll|stx|av_set|mc)|fi_(wait|poll|av_set|collective)_attr' \
    --no-default 'fid_(nic|pep|wait|poll|stx|av_set|mc)|iovec|fi_(ops.*|.*io[cv]|.*msg.*|.*entry|provider)' \
    --no-default 'fi_(wait|poll|av|av_set|atomic|collective|cq|eq|cntr|mr)_attr.*' \
    --size_t-is-usize --no-prepend-enum-name --no-layout-tests --no-doc-comments \
    --no-derive-debug --with-derive-default --ctypes-prefix libc
sed -i -E 's/typed_//; s/libc::(c_[a-z]+)/\1/g; s/::std::option:://g' "$output"
rustfmt --edition 2024 "$output"
