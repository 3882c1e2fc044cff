# shellcheck shell=bash
# What tests/run and .ci/run share. A step that fails does not stop the later ones, and all are added up
# in one closing line. Source this from the top of the repository.

passed=0 failed=0 skipped=0
failed_steps=()
step_log=$(mktemp)
trap 'rm -f "$step_log"' EXIT

# step NAME COMMAND...: adds the tally on COMMAND's last line, if there is one.
step() {
  local name=$1 start=$SECONDS status=0 failed_before=$failed
  printf '\n== %s\n' "$name"
  "${@:2}" </dev/null | tee "$step_log" || status=$?
  if [[ $(tail -n 1 "$step_log") =~ ([0-9]+)\ passed,\ ([0-9]+)\ failed,\ ([0-9]+)\ skipped$ ]]; then
    ((passed += BASH_REMATCH[1], failed += BASH_REMATCH[2], skipped += BASH_REMATCH[3], 1))
  fi
  if ((status != 0)); then
    failed_steps+=("$name")
    ((failed > failed_before)) || ((++failed))
  fi
  echo "== $name: status $status after $((SECONDS - start)) s"
  return "$status"
}

finish() {
  echo
  ((${#failed_steps[@]} == 0)) || printf 'Failed: %s\n' "${failed_steps[@]}"
  echo "$passed passed, $failed failed, $skipped skipped"
  exit $((failed != 0))
}

# quietly COMMAND...: shows the output only if it fails.
quietly() {
  local output
  output=$("$@" 2>&1) || { echo "$output"; return 1; }
}

# configure DIRECTORY [OPTION...]
configure() {
  local again=()
  [[ ! -e $1/build.ninja ]] || again=(--reconfigure)
  quietly meson setup "${again[@]}" "$@"
}

# compile DIRECTORY [TARGET...]
compile() { ninja --quiet -j "$(nproc)" -C "$@"; }

run_suites() { /usr/bin/python3 tests/lab/run_suites.py "$@"; }
