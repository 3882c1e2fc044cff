#!/usr/bin/env bash
# `farheap run --slurm` on real Slurm. Prints TAP.
# Usage: slurm_test.sh FARHEAP TENANT quick|long|rdma
set -euo pipefail
here=$(dirname "$(realpath "$0")")

if [[ $1 != --in-cluster ]]; then
    if ((EUID != 0)) || ! command -v slurmctld >/dev/null || ! unshare --net true; then
        echo "needs root, network namespaces and Slurm" >&2
        exit 77
    fi
    exec "$here/../lab/with-slurm" "$0" --in-cluster "$(realpath "$1")" "$(realpath "$2")" "$3"
fi
export farheap=$2 tenant=$3
work=$(mktemp -d)
export work
trap 'rm -rf "$work"' EXIT
failures=0

eventually() {
    local deadline=$((SECONDS + 120))
    until "$@"; do
        ((SECONDS < deadline)) || return 1
        sleep 0.1
    done
}

# The lenders of this cluster: they alone share its network namespace.
lenders() { pgrep --ns $$ --nslist net --full "^$farheap slurm-lender" || true; }
no_lenders() { [[ -z $(lenders) ]]; }

# Starts a paging program under --slurm, as $job, and waits until its pages are far.
start_job() {
    rm -f "$work/input" "$work/output"
    mkfifo "$work/input"
    "$farheap" run --slurm --local 16M "$@" -- "$tenant" 48 idle <"$work/input" >"$work/output" &
    job=$!
    exec 9>"$work/input"
    eventually grep -qs ready "$work/output"
    (($(lenders | wc -l) == 2))
}

# check NAME CASE [SALLOC_OPTION...]: the case runs in an allocation, which outlasts the check for leftovers.
check() {
    if salloc --quiet --nodes=3 "${@:3}" bash -euo pipefail -c "$2; eventually no_lenders" >&2; then
        echo "ok - $1"
    else
        echo "not ok - $1"
        failures=$((failures + 1))
    fi
}

says_what_to_do() {
    local status=0
    env -u SLURM_JOB_ID "$farheap" run --slurm -- true 2>"$work/error" || status=$?
    ((status == 125))
    grep -q salloc "$work/error"
    SLURM_JOB_NODELIST=n1 "$farheap" run --slurm -- true 2>"$work/error" && return 1
    grep -q 'no other host' "$work/error"
}

runs_on_the_first_host_with_sized_keyed_nodes() {
    local status=0
    # shellcheck disable=SC2016 # The job's shell expands these.
    "$farheap" run --slurm -- bash -c '
        echo "host $SLURMD_NODENAME [$1]"
        "$farheap" stat "${FARHEAP_REMOTE%%,*}" --json
        env -u FARHEAP_KEY_FILE "$farheap" stat "${FARHEAP_REMOTE%%,*}" || exit 7' bash '' >"$work/output" || status=$?
    ((status == 7))
    grep -qF 'host n1 []' "$work/output"
    grep -qE "\"capacity_bytes\": ?$((450 << 20))" "$work/output"
}

leaves_options_for_steps_to_the_job() {
    [[ $(SLURM_EXACT=1 SLURM_NTASKS_PER_GPU=2 "$farheap" run --slurm -- printenv SLURM_EXACT) == 1 ]]
}

survives_a_lender_with_two_copies() {
    start_job --redundancy 2
    kill -KILL "$(lenders | head -n 1)"
    exec 9>&-
    wait "$job"
    grep -q right "$work/output"
}

# From a login host the job is an srun, whose death takes with it the srun of the lenders.
is_killed_from_outside() {
    start_job
    kill -KILL "$job"
}

is_killed_with_srun() {
    SLURMD_NODENAME=n2 start_job
    local srun
    srun=$(pgrep --parent "$job" --exact srun)
    kill -KILL "$(pgrep --parent "$srun")" "$srun" "$job"
}

sorts() {
    local digest
    digest=$("$sort_workload" "$farheap" run --slurm --local 166M --report "$work/report" --)
    grep -qx "# Digest: $digest" "$sort_workload"
    grep -qE '"pages_evicted": ?[0-9]{5}' "$work/report"
    (($(grep -oE 'tcp://[0-9.:]+' "$work/report" | sort -u | wc -l) == 2))
}

spreads_over_both_hosts() {
    start_job
    local lender
    for lender in $(lenders); do
        grep -qzE '^SLURMD_NODENAME=n[23]$' "/proc/$lender/environ"
        (($(awk '/^VmRSS/ { print $2 }' "/proc/$lender/status") > 12 * 1024))
    done
    exec 9>&-
    wait "$job"
    grep -q right "$work/output"
}

pages_over_rdma() {
    start_job --report "$work/report"
    exec 9>&-
    wait "$job"
    grep -q right "$work/output"
    flock -w 30 "$work/report" grep -qE '"pages_evicted": ?[0-9]{4}' "$work/report"
    (($(grep -oE 'rdma://[0-9.:]+' "$work/report" | sort -u | wc -l) == 2))
}

export sort_workload=$here/../workloads/sort.sh
# shellcheck disable=SC2046 # One word for each function.
export -f $(compgen -A function)

if [[ $4 == quick ]]; then
    check "outside an allocation, or in one of one host, it says what to do" says_what_to_do
    check "the nodes are sized from the allocation and keyed" runs_on_the_first_host_with_sized_keyed_nodes --mem=501M
    check "options for the job's own steps do not stop ours" leaves_options_for_steps_to_the_job
    check "a program pages to the two other hosts" spreads_over_both_hosts
    check "nothing is left when the job and srun are killed" is_killed_with_srun
elif [[ $4 == rdma ]]; then
    check "a program pages to the two other hosts over rdma" pages_over_rdma --mem=201M
else
    check "sort gives its digest" sorts
    check "nothing is left when the job is killed from the login host" is_killed_from_outside
    check "two copies outlive a lender" survives_a_lender_with_two_copies
fi
((failures == 0))
