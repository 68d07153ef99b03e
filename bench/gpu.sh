#!/usr/bin/env bash
# Runs the tests and benchmarks on a GPU machine that has no Rust.
#
#   bench/gpu.sh pack           where cargo is: builds everything into dist/
#   bench/gpu.sh run [STEP..]   on the GPU machine, in a checkout that has that dist/
#
# The steps are tests, sanitizer, stress, examples and figures; all by default. figures takes the manual's timings,
# and its parts are steps too: bench, matmul, models, peers, mpi and filter. matmul leaves its JSON in dist/run, and mpi needs
# Open MPI on both machines. peers needs nvcc, PyTorch and NumPy on the GPU machine.
set -euo pipefail
cd "$(dirname "$0")/.."

pack() {
  local stage
  stage=$(mktemp -d)
  mkdir -p dist "$stage/tests" "$stage/examples" "$stage/mpi"
  executables() { cargo "$@" --message-format json-render-diagnostics | sed -n 's/.*"executable":"\([^"]*\)".*/\1/p'; }
  for file in $(executables build --release -p kernmill -p kernmill-nn -p kernmill-cli -p wgsl-peers --bins --examples); do
    case $file in
      */examples/bench) strip -o "$stage/models" "$file" ;;
      */examples/*) strip -o "$stage/examples/${file##*/}" "$file" ;;
      *) strip -o "$stage/${file##*/}" "$file" ;;
    esac
  done
  strip -o "$stage/libdlpack.so" "${CARGO_TARGET_DIR:-target}/release/examples/libdlpack.so"
  for file in $(executables test --no-run --workspace --test conformance --test accuracy --test host --test checker --test raw --test arrays --test files --test crates --test products --test tiles --test primitives --test gradients --test nn --test streams --test stress --test differential --test derivatives); do
    name=${file##*/}
    strip -o "$stage/tests/${name%-*}" "$file"
  done
  for file in $(executables build --release --manifest-path integrations/Cargo.toml --workspace --exclude kernmill-models --features gpu,mpi-0_8 --examples --test ranks); do
    name=${file##*/}
    if [ "$name" = fir ]; then strip -o "$stage/examples/fir" "$file"; else strip -o "$stage/mpi/${name%-*}" "$file"; fi
  done
  tar -C "$stage" -c . | xz --x86 --lzma2=preset=2,dict=128MiB >dist/kernmill.tar.xz
  rm -r "$stage"
}

# Prints a job for each module of a suite that matches, and for matmul and the primitives each case. A driver
# compiles one kernel at a time in a process, so these run side by side. Scans that share a process can stall racecheck.
jobs_of() {
  for suite in arrays gradients streams conformance crates; do
    tests/$suite --list | sed -En "/^$1/s|(.*::).*: test$|tests/$suite \1|p" | uniq
  done
  for suite in products tiles primitives nn; do
    tests/$suite --list | sed -En "/^$1/s|(.*): test$|tests/$suite --exact \1|p"
  done
}

# Runs each job within the command, if there is one, and shows the end of its output, or all of it after a failure.
run_jobs() {
  # shellcheck disable=SC2016 # The inner shell expands these.
  xargs -P "$(nproc)" -L 1 sh -c 'said=$(timeout 900 "$@" 2>&1) && echo "ok: $*:" $(echo "$said" | grep "SUMMARY\|result") || ! echo "FAILED: $*: $said"' - "$@"
}

step_tests() {
  export KERNMILL_REQUIRE=cuda,wgpu,nvrtc,numpy
  { printf 'tests/%s\n' differential derivatives accuracy raw host files; jobs_of '(cuda|wgpu)'; } | run_jobs
}

step_sanitizer() {
  jobs_of cuda | PRODUCTS=2 PRIMITIVES=2 ARRAY_PROGRAMS=10 run_jobs compute-sanitizer --error-exitcode 1 --report-api-errors no
  for tool in racecheck synccheck; do
    jobs_of 'cuda:0::(ragged|attention|products|operations|workgroups|cooperation|scan|sort)' |
      PRODUCTS=2 PRIMITIVES=2 run_jobs compute-sanitizer --error-exitcode 1 --tool $tool
  done
}

step_stress() {
  for device in cuda wgpu; do STRESS_WHOLE_GPU=1 STRESS_SECONDS=600 tests/stress $device; done
}

step_examples() {
  for device in cuda wgpu cpu; do
    for example in examples/*; do KERNMILL_DEVICE=$device "$example"; done
  done
  python3 "$root/crates/kernmill/examples/dlpack/round_trip.py" libdlpack.so
}

# So that a first call compiles, whatever ran before.
empty_caches() {
  CUDA_CACHE_PATH=$(mktemp -d -p "$PWD")
  export CUDA_CACHE_PATH __GL_SHADER_DISK_CACHE_PATH=$CUDA_CACHE_PATH
}

step_bench() {
  empty_caches
  local names=(saxpy matmul mandelbrot exp nbody iterators kernels gradients launch round-trip compile transfer raw arrays attention scan sort fft train recording stream)
  for device in cuda wgpu cpu; do ./kernmill bench --device $device "${names[@]}"; done
  for device in cuda wgpu; do ./kernmill bench --device $device sweep; done
  KERNMILL_DEVICE=cuda examples/attention 8192 512
  # The size of the hand-written WGSL.
  ./kernmill bench --device wgpu saxpy --size $((1 << 26))
  for device in cpu check; do RAYON_NUM_THREADS=1 ./kernmill bench --device $device matmul --size 256; done
}

step_matmul() {
  empty_caches
  # PyTorch brings cuBLAS, where the toolkit is not on the library path.
  local cublas
  cublas=$(python3 -c 'import nvidia; print(nvidia.__path__[0])' || true)/cu13/lib
  for device in cuda wgpu cpu; do
    LD_LIBRARY_PATH=${LD_LIBRARY_PATH:-}:$cublas ./kernmill bench --device $device gemm --json >matmul-$device.json
  done
}

step_models() {
  empty_caches
  KERNMILL_DEVICE=cuda ./models
  KERNMILL_DEVICE=wgpu ./models encoder-f16
  TORCHINDUCTOR_CACHE_DIR=$(mktemp -d -p "$PWD") python3 "$root/bench/models.py"
}

step_mpi() {
  for device in cuda wgpu; do KERNMILL_DEVICE=$device mpi/ranks; done
  for device in cpu cuda; do
    for ranks in 2 4; do KERNMILL_DEVICE=$device mpirun --bind-to none -n $ranks mpi/all_reduce; done
  done
}

step_peers() {
  empty_caches
  for peer in attention bandwidth primitives train; do python3 "$root/bench/$peer.py"; done
  for peer in torch numpy; do python3 "$root/bench/arrays.py" $peer; done
  for peer in driver cub; do
    nvcc -O3 -arch=native "$root/bench/cuda/$peer.cu" -lcuda -lnvrtc -o $peer
    ./$peer
  done
  ./wgsl-peers
}

step_filter() {
  for device in cuda wgpu; do KERNMILL_DEVICE=$device examples/fir; done
}

step_figures() {
  nvidia-smi --query-gpu=name,driver_version,uuid --format=csv,noheader
  for part in bench matmul models peers mpi filter; do "step_$part"; done
}

case ${1:-} in
  pack) pack ;;
  run)
    root=$PWD
    mkdir -p dist/run
    tar -C dist/run -xf dist/kernmill.tar.xz
    cd dist/run
    shift
    [ $# -gt 0 ] || set -- tests sanitizer stress examples figures
    for step; do "step_$step"; done
    ;;
  *) sed -n '2,9s/^# \{0,1\}//p' "$0" >&2; exit 2 ;;
esac
