#!/usr/bin/env bash
# Builds irisfast for this machine's GPU, then tests, sanitizes and times it, without network access.
#
#   bench/gpu.sh [STAGE...]    runs every stage by default; the others need an earlier `build`
#
#   build          check the dependencies, and install irisfast into build/gpu-site
#   test           the tests with the gpu marker
#   test-rest      all other tests, in which device="auto" now finds a GPU
#   sanitize       the kernels' tests under compute-sanitizer
#   time           matching, encoding and rbf_shift
#   time-pipeline  the trainer and the audit
#
# It needs nvcc, and a python3 with irisfast's build and run-time dependencies, torch, hypothesis,
# pytest-xdist and pytest-timeout 2.3 or later. Only a failed `build` stops the later stages.
#
#   WHEEL_DIRECTORY  wheels that `build` installs first, for dependencies that are missing or too old
#   STAGE_TIMEOUT    seconds after which a stage is terminated (default 520)
#   TEST_TIMEOUT     seconds after which one test fails (default 120)
#   TEST_WORKERS     number of pytest processes (default: one per core, at most 16)
#   PYTEST_ADDOPTS   further arguments for pytest, such as "-k audit"
set -euo pipefail
script=$(realpath "$0")
wheel_directory=${WHEEL_DIRECTORY:+$(realpath "$WHEEL_DIRECTORY")}
cd "$(dirname "$script")/.."
site_directory=$PWD/build/gpu-site
stage_timeout=${STAGE_TIMEOUT:-520}
# pytest starts no test after this, so that the running ones can finish and it still prints its summary.
session_timeout=$((stage_timeout * 3 / 4))
test_timeout=${TEST_TIMEOUT:-120}
stages=(build test test-rest sanitize time time-pipeline)

run_build() {
  local targets install=(python3 -m pip install --quiet --no-index --no-build-isolation)
  targets=$(nvidia-smi --query-gpu=compute_cap --format=csv,noheader | tr -d . | sort -u | paste -sd';')
  if [ -n "$wheel_directory" ]; then
    "${install[@]}" --no-deps --upgrade --target "$site_directory" "$wheel_directory"/*.whl
  fi
  # Names a dependency that is missing or too old, before the slow compilation.
  "${install[@]}" --dry-run . torch hypothesis pytest-xdist 'pytest-timeout>=2.3'
  "${install[@]}" --no-deps --upgrade --target "$site_directory" -C build-dir=build/gpu \
    -C cmake.define.IRISFAST_CUDA=ON -C "cmake.define.IRISFAST_CUDA_TARGETS=$targets" .
  require_gpu
}

# Without a GPU, the tests that need one would be skipped and the stage would pass.
require_gpu() {
  python3 -c 'import irisfast._core as core; count, reason = core.count_devices(); exit(0 if count else reason)'
}

run_pytest() {
  require_gpu
  OMP_NUM_THREADS=1 python3 -m pytest -q -n "${TEST_WORKERS:-logical}" --maxprocesses 16 --dist loadgroup \
    --timeout "$test_timeout" --session-timeout "$session_timeout" --durations 15 --tb short \
    -p no:benchmark "$@"
}

run_test() {
  run_pytest -m gpu
}

run_test_rest() {
  run_pytest -m 'not gpu'
}

run_sanitize() {
  local tool process_id process_ids=() status=0
  require_gpu
  for tool in memcheck racecheck synccheck initcheck; do
    compute-sanitizer --tool $tool --error-exitcode 1 python3 -m pytest -q -m gpu -p no:cacheprovider \
      --session-timeout "$session_timeout" --durations 3 \
      -k 'not adversarial and not tied and not random_shape' \
      tests/matching/test_kernels.py tests/matching/test_reductions.py tests/encoding/test_codes.py \
      tests/nn/ops/test_rbf_kernels.py 2>&1 |
      tee "build/$tool.log" | tail -n 10 | sed "s/^/$tool: /" &
    process_ids+=($!)
  done
  for process_id in "${process_ids[@]}"; do wait "$process_id" || status=1; done
  return $status
}

run_time() {
  python3 -m bench.speed.gpu
  python3 -m bench.speed.warp cuda
}

run_time_pipeline() {
  python3 -m bench.speed.trainer --device cuda
  python3 -m bench.speed.audit --device cuda --synthetic 5000 --real 3500
}

# `timeout` needs a process to run, so each stage is a recursive call of this script.
if [ "${1:-}" = --run-stage ]; then
  export PYTHONPATH=$site_directory${PYTHONPATH:+:$PYTHONPATH} PATH=$site_directory/bin:$PATH PYTHONUNBUFFERED=1
  "run_${2//-/_}"
  exit
fi

[ $# -gt 0 ] || set -- "${stages[@]}"
for stage; do
  if [[ " ${stages[*]} " != *" $stage "* ]]; then
    echo "unknown stage '$stage': expected one of ${stages[*]}" >&2
    exit 2
  fi
done

# `timeout` starts a process group, which Ctrl-C does not reach.
trap 'kill $!; exit 130' INT TERM
exit_status=0
for stage; do
  SECONDS=0
  status=0
  WHEEL_DIRECTORY=$wheel_directory timeout --verbose --kill-after 10 "$stage_timeout" \
    bash "$script" --run-stage "$stage" &
  wait $! || status=$?
  echo "== $stage exited with status $status after $SECONDS s"
  if [ $status != 0 ]; then
    exit_status=1
    [ "$stage" != build ] || break
  fi
done
exit $exit_status
