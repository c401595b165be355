"""Installs the .deb and the wheel on minimal Debian systems that have nothing else, and runs them.

Usage, as root: bare_system_test.py FOLDER_OF_PACKAGES [unittest's arguments]
Each system is this host's release of Debian, in a folder. auditwheel must be on the PATH.
"""

import json
import platform
import re
import shutil
import sys
import unittest
import zipfile
from pathlib import Path

from folders import ROOT, InFolder

PACKAGES = Path(sys.argv.pop(1)).resolve()
MPIRUN = "mpirun --allow-run-as-root --oversubscribe --mca btl self,vader -n 3"
# Nothing that runs there outlives its command, and its mounts are its own.
ENTER = """mount --rbind /dev system/dev && mount -t proc proc system/proc &&
  unset PYTHONPATH LD_LIBRARY_PATH && PATH=/opt/venv/bin:/usr/sbin:/usr/bin exec chroot system "$@"
"""
ALL_REDUCE = """
import array, collectives
with collectives.Communicator.from_environment() as comm:
    value = array.array("i", [comm.rank()])
    comm.all_reduce(value)
    print(f"rank {comm.rank()}: the sum is {value[0]}")
"""


class BareSystem(InFolder):
    def setUp(self):
        self.system = self.folder / "system"
        self.addCleanup(shutil.rmtree, self.system)
        release = platform.freedesktop_os_release()["VERSION_CODENAME"]
        self.command(f"mmdebstrap --quiet --variant=apt --skip=cleanup/apt {release} system")

    def inside(self, line, *words, offline=True, **variables):
        unshare = "unshare --mount --pid --fork" + " --net" * offline
        script = "ip link set lo up && " * offline + ENTER
        return self.command(f"{unshare} sh -c", script, "sh", *line.split(), *words, **variables)

    def install(self, *packages):
        line = "apt-get install --yes --no-install-recommends"
        self.inside(line, *packages, offline=False, DEBIAN_FRONTEND="noninteractive")

    def expect_all_reduce_with_and_without_mpi_and_ucx(self, *program):
        launch = "collectives run -n 3 --"
        self.expect_sums(self.inside(launch, *program))
        self.inside(f"{launch} collectives-bench all_reduce --sizes 8 -n 1")
        self.assertRegex(self.inside("collectives doctor"), "there is no GPU to use: .*driver")
        for name, library in [("mpi", "libmpi"), ("ucx", "libucp")]:
            self.assertRegex(
                self.inside(launch, *program, COLLECTIVES_TRANSPORT=name, status=1),
                rf"the module for {name.upper()} cannot be loaded: {library}\.so\.\d+: cannot open",
            )

        self.install("openmpi-bin", "libucx0")
        self.expect_sums(self.inside(launch, *program, COLLECTIVES_TRANSPORT="ucx"))
        over_mpi = self.inside(MPIRUN, *program, COLLECTIVES_TRANSPORT="mpi")
        # mpirun does not keep lines whole.
        self.assertEqual(re.findall(r"the sum is (\d+)", over_mpi), ["3"] * 3)
        # That transport makes it an MPI program, in which the layer starts.
        variables = {"COLLECTIVES_TRANSPORT": "mpi", "COLLECTIVES_LOG": "info"}
        script = f'{MPIRUN} collectives exec --mpi -- "$@" 2>&1'
        log = self.inside("sh -c", script, "sh", *program, **variables)
        self.assertIn("MPI's collectives, summed over 3 ranks", log)

    def test_the_deb_brings_all_that_it_needs_and_leaves_nothing_when_removed(self):
        (deb,) = PACKAGES.glob("*.deb")
        shutil.copy(deb, self.system / "opt")
        self.install(f"/opt/{deb.name}")
        usr = self.system / "usr"
        library = usr / "lib/libcollectives.so.0"
        example = ROOT / "examples/all_reduce.c"
        self.command("cc -o system/opt/sum -I", usr / "include", example, library)
        self.expect_all_reduce_with_and_without_mpi_and_ucx("/opt/sum")

        self.inside("dpkg --purge collectives")
        self.assertEqual(list(usr.glob("**/*collectives*")), [])

    def test_the_wheel_needs_only_python(self):
        (wheel,) = PACKAGES.glob("*.whl")
        shutil.copy(wheel, self.system / "opt")
        self.install("python3-venv")
        self.inside("python3 -m venv /opt/venv")
        self.inside("pip install --no-index", f"/opt/{wheel.name}")
        sweep = "collectives sweep --ranks 2 --sizes 8 --links shm --runs 1 --iters 1"
        self.assertIn("all_reduce", self.inside(sweep))
        self.expect_all_reduce_with_and_without_mpi_and_ucx("python", "-c", ALL_REDUCE)


class Wheel(InFolder):
    def setUp(self):
        (self.wheel,) = PACKAGES.glob("*.whl")
        with zipfile.ZipFile(self.wheel) as archive:
            self.names = archive.namelist()

    def test_auditwheel_finds_its_manylinux_tag_true_of_all_but_the_optional_modules(self):
        # `show` has no --exclude, and would count the libraries that these link.
        optional = re.compile(r"collectives/lib/collectives/(mpi|ucx|bench-\w+)\.so")
        rest = self.folder / self.wheel.name
        with zipfile.ZipFile(self.wheel) as whole, zipfile.ZipFile(rest, "w") as part:
            for name in filter(lambda name: not optional.match(name), self.names):
                lines = whole.read(name)
                if name.endswith("/RECORD"):
                    lines = "".join(
                        line for line in lines.decode().splitlines(True) if not optional.match(line)
                    )
                part.writestr(name, lines)
        verdict = json.loads(self.command("auditwheel show --json", rest))
        self.assertRegex(verdict["overall_tag"], "^manylinux_")
        self.assertIn(verdict["overall_tag"], self.wheel.name)

    def test_each_library_in_it_comes_with_its_licence(self):
        licences = set(re.findall(r"/licenses/(\S+)", "\n".join(self.names)))
        copied = re.findall(r"\.libs/(\w+)-", "\n".join(self.names))
        compiled_in = {"libsodium-dev", "libfmt-dev", "libcli11-dev", "nanobind", "robin-map"}
        compiled_in |= {"libssl-dev", "libxxhash-dev"}
        self.assertLessEqual(compiled_in | {f"{name}-dev" for name in copied}, licences)


if __name__ == "__main__":
    unittest.main()
