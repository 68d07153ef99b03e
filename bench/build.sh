#!/usr/bin/env bash
# Times clean builds of the README's program, and of an empty one that depends on CubeCL, by turns.
#
#   bench/build.sh [TURNS]   three by default
set -euo pipefail
root=$(realpath "$(dirname "$0")/..")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

export CARGO_INCREMENTAL=0 CARGO_PROFILE_DEV_OPT_LEVEL=1 CARGO_TARGET_DIR=$scratch/target RUSTC_WRAPPER=

# Makes a crate with one dependency, and downloads all that it needs, which is not timed.
new_crate() {
  local name=$1
  shift
  cargo new --quiet --vcs none "$name"
  (
    cd "$name"
    cargo add --quiet "$@"
    cargo fetch --quiet
    echo "$name: $(cargo tree --edges normal,build --prefix none | cut -d' ' -f1,2 | sort -u | grep -vc "^$name ") crates"
  )
}

new_crate with-kernmill --path "$root/crates/kernmill"
awk 'within && /^```$/ { exit } within; /^```rust$/ { within = 1 }' "$root/README.md" >with-kernmill/src/main.rs
new_crate with-cubecl cubecl@0.10 --features cuda,wgpu

for _ in $(seq "${1:-3}"); do
  for name in with-kernmill with-cubecl; do
    rm -rf "$scratch/target"
    TIMEFORMAT="$name: %0U user and %0S system CPU-seconds"
    time cargo build --quiet --offline --manifest-path "$name/Cargo.toml"
  done
done
