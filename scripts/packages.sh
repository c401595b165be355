# shellcheck shell=bash
# Sourced by the other scripts: what they need, and how to get it.

build_packages=(g++ cmake ninja-build make pkg-config libsodium-dev libssl-dev libxxhash-dev
  libfmt-dev libcli11-dev nlohmann-json3-dev libsimdjson-dev)
# shellcheck disable=SC2034
demo_packages=("${build_packages[@]}" zlib1g-dev dataset-fashion-mnist openmpi-bin libopenmpi-dev
  python3)
# shellcheck disable=SC2034
test_packages=("${demo_packages[@]}" libgtest-dev libgmock-dev libbenchmark-dev spin libucx-dev
  iproute2 mpich libmpich-dev gfortran nftables python3-venv python3-dev ccache mold)
clang_packages=(clang-22 libclang-rt-22-dev)
# shellcheck disable=SC2034
lint_packages=("${clang_packages[@]}" clang-format-19 clang-tidy-22 shellcheck git)

as_root() { if ((EUID == 0)); then "$@"; else sudo "$@"; fi; }

# Installs those of the given Debian packages that are missing. On other systems it lists them.
need_packages() {
  if ! command -v apt-get >/dev/null; then
    echo "This is not Debian or Ubuntu. Install your system's equivalents of: $*" >&2
    return
  fi
  local package missing=()
  for package in "$@"; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
      missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0

  if ((EUID != 0)) && ! command -v sudo >/dev/null; then
    echo "Ask an administrator to run: apt-get install ${missing[*]}" >&2
    exit 1
  fi
  echo "Installing ${missing[*]}"
  as_root apt-get update -qq
  as_root env DEBIAN_FRONTEND=noninteractive \
    apt-get install -qq -y --no-install-recommends "${missing[@]}" >/dev/null
}

# need_python_packages FOLDER REQUIREMENT...: keeps them in a virtual environment there.
need_python_packages() {
  local folder=$1 requirement missing=()
  shift
  for requirement in "$@"; do
    grep -qsxF "$requirement" "$folder/installed" || missing+=("$requirement")
  done
  ((${#missing[@]} > 0)) || return 0
  [[ -e $folder/bin/pip ]] || python3 -m venv "$folder"
  "$folder/bin/pip" install --quiet --disable-pip-version-check --no-compile --no-cache-dir "${missing[@]}"
  printf '%s\n' "${missing[@]}" >>"$folder/installed"
}

# For the tests of plots.
need_python_tools() { need_python_packages build/python-tools 'matplotlib==3.10.*'; }

# need_unpacked FOLDER PACKAGE...: for those whose installation would start servers.
need_unpacked() {
  local folder=$1
  shift
  if [[ -e $folder/unpacked ]] || ! command -v apt-get >/dev/null; then return; fi
  mkdir -p "$folder"
  (
    cd "$folder" || exit
    download() { apt-get download -qq -o APT::Sandbox::User=root "$@"; }
    download "$@" 2>/dev/null || { as_root apt-get update -qq && download "$@"; }
    for package in *.deb; do dpkg-deb --extract "$package" .; done
    touch unpacked
  )
}

# For the tests of metrics.
need_prometheus() { need_unpacked build/prometheus prometheus prometheus-node-exporter; }

need_slurm() {
  need_packages libdbus-1-3 libhwloc15 libjson-c5 liblz4-1 libnuma1 libpam0g libreadline8
  need_unpacked build/slurm slurmctld slurmd slurm-client slurm-wlm-basic-plugins
}

# The outside tests of the MPI layer. mpi4py has its own only among its sources.
need_mpi_suites() {
  local folder=build/mpi-suites mpi4py=mpi4py==4.1.2
  need_packages hpcc scalapack-mpi-test
  need_python_packages "$folder" "$mpi4py" numpy
  [[ ! -e $folder/${mpi4py/==/-} ]] || return 0
  "$folder/bin/pip" download --quiet --disable-pip-version-check --no-deps --no-binary mpi4py \
    --dest "$folder" "$mpi4py"
  tar --extract --file "$folder/${mpi4py/==/-}.tar.gz" --directory "$folder"
}

# need_conda_package FOLDER PACKAGE FILE: installs conda-forge's there, unless it has that file.
need_conda_package() {
  [[ ! -e $1/$3 ]] || return 0
  if ! command -v micromamba >/dev/null; then
    echo "Install micromamba, or put a recent $2 in $1." >&2
    exit 1
  fi
  micromamba create --quiet --yes --prefix "$1" --channel conda-forge "$2"
}

# Beside the system's.
need_latest_ucx() { need_conda_package "$PWD/build/ucx-latest" ucx lib/libucp.so.0; }

# need_torch FOLDER VERSION: with all that builds and tests the Python package. That takes 6 GB.
need_torch() {
  need_python_packages "$1" "torch==$2.*" 'nanobind==3.1.*' 'scikit-build-core==1.2.*' \
    'pytest==9.*' 'mypy==1.18.*' numpy ml_dtypes expecttest
}
# shellcheck disable=SC2034
oldest_torch=2.11 latest_torch=2.16
# shellcheck disable=SC2034
hugging_face_packages=('transformers==5.27.*' 'accelerate==1.16.*' 'peft==0.22.*')

# build_preset NAME [CMAKE_FLAG]...: configures and builds it, with one compiler for each core.
build_preset() {
  cmake --preset "$@" --log-level=WARNING >/dev/null
  cmake --build --preset "$1" --parallel "$(nproc)"
}
