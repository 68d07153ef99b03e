#!/usr/bin/env bash
# Runs the tests and benchmarks on a GPU machine that has no Rust.
#
#   bench/gpu.sh pack [BASELINES]   where cargo is: builds everything into dist/
#   bench/gpu.sh run [STEP..]       on the GPU machine, with dist/ copied there
#
# The steps are tests, sanitizer, examples, bench, matmul and peers; all by default. matmul leaves its JSON in
# dist/run. BASELINES is a folder with the peers' programs: gpu_peers.py, cuda_floor.cu and the crate wgpu_floor.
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
  for file in $(executables test --no-run --workspace --test conformance --test accuracy --test host --test checker --test raw --test arrays --test files --test products --test primitives --test gradients --test streams --test differential); do
    name=${file##*/}
    strip -o "$stage/tests/${name%-*}" "$file"
  done
  strip -o "$stage/examples/fir" "$(executables build --release --manifest-path integrations/futuresdr/Cargo.toml --example fir)"
  if [ $# -gt 0 ]; then
    cp -r --no-preserve=mode "$1" "$stage/baselines"
    cargo build --release --manifest-path "$stage/baselines/wgpu_floor/Cargo.toml" --target-dir target/peers
    cp target/peers/release/wgpu-floor "$stage/"
  fi
  tar -C "$stage" -c . | xz -T0 --lzma2=preset=1,dict=32MiB >dist/kernmill.tar.xz
  rm -r "$stage"
}

# Runs the command for each of matmul's cases that matches. A driver compiles one kernel at a time in a process.
for_products() {
  tests/products --list "$1" | sed -n 's/: test$//p' | xargs -P "$(nproc)" -n 1 "${@:2}" tests/products --quiet --exact
}

step_tests() {
  export KERNMILL_REQUIRE=cuda,wgpu,nvrtc,numpy
  for test in tests/*; do [ "$test" = tests/products ] || "$test" --quiet; done
  for_products ::
}

step_sanitizer() {
  for tool in memcheck racecheck synccheck; do
    PRODUCTS=2 for_products cuda:0::ragged compute-sanitizer --tool $tool --error-exitcode 1
  done
}

step_examples() {
  for device in cuda wgpu cpu; do
    for example in examples/*; do KERNMILL_DEVICE=$device "$example"; done
  done
  python3 "$root/crates/kernmill/examples/dlpack/round_trip.py" libdlpack.so
}

step_bench() {
  local names=(saxpy matmul mandelbrot exp nbody iterators launch round-trip compile transfer raw arrays scan sort fft train recording stream)
  for device in cuda wgpu cpu; do ./kernmill bench --device $device "${names[@]}"; done
  # The size of the hand-written WGSL.
  ./kernmill bench --device wgpu saxpy --size $((1 << 26))
  for device in cpu check; do RAYON_NUM_THREADS=1 ./kernmill bench --device $device matmul --size 256; done
}

step_matmul() {
  # PyTorch brings cuBLAS, where the toolkit is not on the library path.
  local cublas
  cublas=$(python3 -c 'import nvidia; print(nvidia.__path__[0])' || true)/cu13/lib
  for device in cuda wgpu cpu; do
    LD_LIBRARY_PATH=${LD_LIBRARY_PATH:-}:$cublas ./kernmill bench --device $device gemm --json >matmul-$device.json
  done
}

step_peers() {
  python3 "$root/bench/nbody.py"
  python3 "$root/bench/primitives.py"
  python3 "$root/bench/train.py"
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
    [ $# -gt 0 ] || set -- tests sanitizer examples bench matmul peers
    for step; do "step_$step"; done
    ;;
  *) sed -n '2,8s/^# \{0,1\}//p' "$0" >&2; exit 2 ;;
esac
