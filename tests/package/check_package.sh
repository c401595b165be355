#!/usr/bin/env bash
# Installs the build, moves the installation, and builds and runs programs against it from outside
# the checkout: through CMake and through pkg-config, in C++ and in C; and with nvcc, if given one.
# Also builds a transport there, and checks it with the installed contract suite.
# Usage: check_package.sh SOURCE_DIRECTORY BUILD_DIRECTORY [NVCC]
set -euo pipefail
source_dir=$1
build_dir=$2
nvcc=${3:-}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

cmake --install "$build_dir" --prefix "$work/first" >/dev/null
mv first prefix
library=$(find "$work/prefix" -name libcollectives.so)
export PKG_CONFIG_PATH=${library%/*}/pkgconfig

expect_three() {
  local expected=$1 output
  shift
  output=$(prefix/bin/collectives run -n 3 -- "$@")
  [[ $(grep -c "$expected" <<<"$output") == 3 ]] || { echo "$* printed: $output"; exit 1; }
}

cp "$source_dir"/examples/all_reduce.{c,cpp} .
cat >CMakeLists.txt <<'CMAKE'
cmake_minimum_required(VERSION 3.22)
project(outside C CXX)
find_package(collectives 0.1 REQUIRED)
link_libraries(collectives::collectives)
add_executable(in_cxx all_reduce.cpp)
add_executable(in_c all_reduce.c)
CMAKE
cmake -S . -B by_cmake -DCMAKE_PREFIX_PATH="$work/prefix" >/dev/null
cmake --build by_cmake >/dev/null
expect_three "of 3: the mean is 1$" by_cmake/in_cxx
expect_three "the sum is 3$" by_cmake/in_c

read -ra flags <<<"$(pkg-config --cflags --libs collectives) -Wl,-rpath,${library%/*}"
strict=(-Wall -Wextra -Wpedantic -Werror)
c++ -std=c++20 "${strict[@]}" all_reduce.cpp "${flags[@]}" -o in_cxx
cc -std=c99 "${strict[@]}" all_reduce.c "${flags[@]}" -o in_c
c++ -std=c++17 "${strict[@]}" -x c++ all_reduce.c "${flags[@]}" -o in_cxx17
expect_three "of 3: the mean is 1$" ./in_cxx
expect_three "the sum is 3$" ./in_c
expect_three "the sum is 3$" ./in_cxx17
./in_c | grep -q "rank 0: the sum is 0"
prefix/bin/collectives-bench all_reduce --sizes 8 -n 1 >/dev/null

cp -r "$source_dir/examples/transport" .
cmake -S transport -B own_transport -DCMAKE_PREFIX_PATH="$work/prefix" >/dev/null
cmake --build own_transport >/dev/null
expect_three "the sums are from 3 to 3$" own_transport/all_reduce_by_unix
if ! own_transport/contract_test >contract || ! grep -q 'OK.*UnixSockets/TransportContract' contract; then
  echo "the example's transport did not pass the installed suite: $(cat contract)"
  exit 1
fi

if [[ -f $build_dir/lib/collectives/ucx.so ]]; then
  COLLECTIVES_TRANSPORT=ucx UCX_TLS=sm UCX_NET_DEVICES=lo expect_three "the sum is 3$" ./in_c
fi

if nm --dynamic --defined-only --demangle "$library" | grep -vE ' (coll_|.*collectives::)'; then
  echo "the library exports the symbols above, which are not its own"
  exit 1
fi
if readelf --dynamic "$library" | grep -E 'NEEDED.*(sodium|crypto|xxhash|fmt|mpi|ucp|cuda)'; then
  echo "the library needs the libraries above at run time"
  exit 1
fi

[[ -n $nvcc ]] || exit 0

module=${library%/*}/collectives/cuda.so
[[ -f $module ]] || { echo "the CUDA module was not installed"; exit 1; }
if readelf --dynamic "$module" | grep -E 'NEEDED.*cuda'; then
  echo "the CUDA module needs the libraries above, and so cannot be loaded without them"
  exit 1
fi

cp -r "$source_dir/examples" .
cmake -S examples -B by_nvcc -DCMAKE_PREFIX_PATH="$work/prefix" -DCMAKE_CUDA_COMPILER="$nvcc" \
  -DCMAKE_CUDA_ARCHITECTURES=80-real >/dev/null
cmake --build by_nvcc --target train_cuda --verbose >commands
grep -q -e '-std=c++17 .*train\.cu' commands || { echo "not as C++17: $(cat commands)"; exit 1; }

# An index that no GPU has hides them all.
expect_no_gpu() {
  local output
  if output=$(CUDA_VISIBLE_DEVICES=-1 "$1" 2>&1) ||
    [[ $output != *"there is no GPU to use: "* || $output == *$'\n'* ]]; then
    echo "without a GPU, $1 must fail with one line that says so, not: $output"
    exit 1
  fi
}
expect_no_gpu by_nvcc/train_cuda

# Only a library that has found and loaded its module can tell that there is no GPU.
cc -std=c99 "${strict[@]}" "$source_dir/tests/package/ask_for_device.c" "${flags[@]}" -o ask
expect_no_gpu ./ask
