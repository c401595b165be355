"""The .deb that cpack makes of a build, unpacked. bare_system_test.py installs one.

Usage: deb_test.py BUILD_DIRECTORY [unittest's arguments]
"""

import re
import sys
import unittest
from pathlib import Path

from folders import ROOT, InFolder

BUILD = Path(sys.argv.pop(1)).resolve()


class Deb(InFolder):
    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        # Compressing would take most of the test's time.
        fast = "-D CPACK_DEBIAN_COMPRESSION_TYPE=none"
        cls.command(f"cpack {fast} -B made --config", BUILD / "CPackConfig.cmake")
        (cls.deb,) = cls.folder.glob("made/*.deb")
        cls.command("dpkg-deb --extract", cls.deb, ".")
        (cls.library,) = cls.folder.glob("usr/**/libcollectives.so")

    def field(self, name):
        """The names of its packages."""
        return set(re.findall(r"(?:^|[,|] )([^\s,]+)", self.command("dpkg-deb -f", self.deb, name)))

    def owners_of_needs(self, *files):
        needs = set(re.findall(r"NEEDED.*\[(.*)\]", self.command("readelf --dynamic", *files)))
        patterns = [f"*/lib/*-linux-gnu/{name}" for name in needs if "collectives" not in name]
        return set(re.findall(r"^[^:]+", self.command("dpkg-query --search", *patterns), re.M))

    def test_a_program_that_is_built_against_it_runs_an_all_reduce(self):
        pkgconfig = self.library.with_name("pkgconfig")
        flags = self.command("pkg-config --cflags --libs collectives", PKG_CONFIG_PATH=pkgconfig)
        self.command("cc -o sum", ROOT / "examples/all_reduce.c", *flags.split())
        launch = "usr/bin/collectives run -n 3 -- ./sum"
        self.expect_sums(self.command(launch, LD_LIBRARY_PATH=self.library.parent))

    def test_its_mpi_layer_takes_a_call(self):
        mpirun = "mpirun --allow-run-as-root --oversubscribe --mca pml ob1 --mca btl self,vader"
        launch = f"{mpirun} --mca oob_tcp_if_include lo -n 2 usr/bin/collectives exec --mpi --"
        script = f'{launch} "$0" one_sum 2>&1'
        log = self.command("sh -c", script, BUILD / "bin/mpi_scenarios", COLLECTIVES_LOG="info")
        self.assertIn("MPI_Allreduce: 2 taken", log)

    def test_it_depends_on_what_the_library_and_the_commands_link_and_on_nothing_else(self):
        programs = self.folder.glob("usr/bin/*")
        self.assertEqual(self.field("Depends"), self.owners_of_needs(self.library, *programs))

    def test_it_only_suggests_what_its_modules_need(self):
        modules = self.library.with_name("collectives")
        optional = self.owners_of_needs(modules / "mpi.so", modules / "ucx.so")
        optional -= {"libc6", "libgcc-s1", "libstdc++6"}
        self.assertEqual(len(optional), 2)
        if (modules / "cuda.so").exists():
            optional.add("libcuda1")
        self.assertLessEqual(optional, self.field("Suggests"))
        self.assertFalse(optional & (self.field("Depends") | self.field("Recommends")))

    def test_it_has_the_licences_of_what_is_compiled_in(self):
        licences = {file.name for file in self.folder.glob("usr/share/doc/collectives/licenses/*")}
        compiled_in = {"libsodium-dev", "libfmt-dev", "libcli11-dev", "nlohmann-json3-dev"}
        self.assertLessEqual(compiled_in | {"libssl-dev", "libxxhash-dev"}, licences)


if __name__ == "__main__":
    unittest.main()
