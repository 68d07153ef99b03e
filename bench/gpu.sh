#!/usr/bin/env bash
# Runs the tests and benchmarks on a GPU machine that has no Rust.
#
#   bench/gpu.sh pack [BASELINES]   where cargo is: builds everything into dist/
#   bench/gpu.sh run [STEP..]       on the GPU machine, with dist/ copied there
#
# The steps are tests, examples, bench and peers; all by default. BASELINES is a folder with the peers'
# programs: gpu_peers.py, cuda_floor.cu and the crate wgpu_floor.
set -euo pipefail
cd "$(dirname "$0")/.."

pack() {
  local stage
  stage=$(mktemp -d)
  mkdir -p dist "$stage/tests" "$stage/examples"
  executables() { cargo "$@" --message-format json-render-diagnostics | sed -n 's/.*"executable":"\([^"]*\)".*/\1/p'; }
  for file in $(executables build --release -p kernmill -p kernmill-cli --bins --examples); do
    case $file in
      */examples/*) strip -o "$stage/examples/${file##*/}" "$file" ;;
      *) strip -o "$stage/kernmill" "$file" ;;
    esac
  done
  strip -o "$stage/libdlpack.so" "${CARGO_TARGET_DIR:-target}/release/examples/libdlpack.so"
  for file in $(executables test --no-run --workspace --test conformance --test accuracy --test host --test checker --test raw --test arrays --test files --test differential); do
    name=${file##*/}
    strip -o "$stage/tests/${name%-*}" "$file"
  done
  if [ $# -gt 0 ]; then
    cp -r --no-preserve=mode "$1" "$stage/baselines"
    cargo build --release --manifest-path "$stage/baselines/wgpu_floor/Cargo.toml" --target-dir target/peers
    cp target/peers/release/wgpu-floor "$stage/"
  fi
  tar -C "$stage" -c . | xz -T0 --lzma2=preset=1,dict=32MiB >dist/kernmill.tar.xz
  rm -r "$stage"
}

step_tests() {
  for test in tests/*; do KERNMILL_REQUIRE=cuda,wgpu,nvrtc,numpy "$test" --quiet; done
}

step_examples() {
  for device in cuda wgpu cpu; do
    for example in examples/*; do KERNMILL_DEVICE=$device "$example"; done
  done
  python3 "$root/crates/kernmill/examples/dlpack/round_trip.py" libdlpack.so
}

step_bench() {
  ./kernmill bench --device cuda
  ./kernmill bench --device wgpu
  # The size of the hand-written WGSL.
  ./kernmill bench --device wgpu saxpy --size $((1 << 26))
  ./kernmill bench --device cpu
  for device in cpu check; do RAYON_NUM_THREADS=1 ./kernmill bench --device $device matmul --size 256; done
}

step_peers() {
  python3 "$root/bench/nbody.py"
  for peer in torch numpy; do python3 "$root/bench/arrays.py" $peer; done
  [ -d baselines ] || { echo "skipped the other peers: no BASELINES were packed"; return; }
  nvcc -O3 -arch=native baselines/cuda_floor.cu -lcuda -lnvrtc -o cuda-floor
  ./cuda-floor
  ./wgpu-floor
  python3 baselines/gpu_peers.py
}

case ${1:-} in
  pack) pack "${@:2}" ;;
  run)
    root=$PWD
    mkdir -p dist/run
    tar -C dist/run -xf dist/kernmill.tar.xz
    cd dist/run
    shift
    [ $# -gt 0 ] || set -- tests examples bench peers
    for step; do "step_$step"; done
    ;;
  *) sed -n '2,8s/^# \{0,1\}//p' "$0" >&2; exit 2 ;;
esac
