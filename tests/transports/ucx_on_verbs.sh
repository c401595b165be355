#!/usr/bin/env bash
# Inside scripts/rdma-guest: the tests of `ucx` on verbs, with the system's UCX and then another.
#
#   ucx_on_verbs.sh BUILD_FOLDER UCX_PREFIX
set -uo pipefail
bin=$1/bin
export TEST_UCX=verbs UCX_KILLS=${UCX_KILLS:-100}
# Each rank would spend seconds on looking for the others.
export UCX_MODULES=ib,cma

status=0
for libraries in "" "$(realpath "$2")/lib"; do
  echo "== With the UCX of ${libraries:-the system}"
  export LD_LIBRARY_PATH=$libraries
  "$bin/ucx_contract_test" || status=1
  "$bin/ucx_test" || status=1
  "$bin/communicator_test" --gtest_filter='*ucx_verbs*' || status=1
done
exit "$status"
