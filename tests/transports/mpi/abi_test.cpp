// The versions are as those products give them. Only MPICH is really loaded, in life_test.cpp.
#include "../../../transports/mpi/abi.hpp"

#include <gmock/gmock.h>

namespace collectives::mpi {
namespace {

using ::testing::HasSubstr;
using ::testing::Optional;

struct Sample {
  const char* version;
  const char* name;
  Abi abi;
};

constexpr std::array kSamples{
    Sample{"Open MPI v4.1.4, package: Debian OpenMPI, ident: 4.1.4", "Open MPI v4.1.4 (",
           Abi::open_mpi},
    Sample{"FUJITSU MPI Library 4.0.0 (4.0.1fj4.0.0)", "FUJITSU MPI Library 4.0.0", Abi::open_mpi},
    Sample{"MPICH Version:\t4.0.2\nMPICH Release date:\tThu", "MPICH Version: 4.0.2 (", Abi::mpich},
    Sample{"MPI VERSION    : CRAY MPICH version 8.1.28 (ANL base 3.4a2)\nMPI BUILD INFO : Wed",
           "CRAY MPICH version 8.1.28", Abi::mpich},
    Sample{"Intel(R) MPI Library 2021.6 for Linux* OS\n", "Intel(R) MPI Library 2021.6",
           Abi::mpich},
    Sample{"MVAPICH2 Version      :\t2.3.7\n", "MVAPICH2 Version : 2.3.7", Abi::mpich},
    Sample{"HPE HMPT 2.23  08/26/20 02:59:48-root", "HPE HMPT 2.23", Abi::mpich},
    Sample{"HPE MPT 2.23  08/26/20 02:54:49-root", "HPE MPT 2.23", Abi::other},
    Sample{"", "an MPI without a name", Abi::other},
};

TEST(MpiAbi, AProgramsOwnMpiIsRefusedByNameUnlessItIsKnownToFit) {
  for (const Abi built_for : {Abi::open_mpi, Abi::mpich, Abi::other}) {
    for (const auto& [version, name, abi] : kSamples) {
      const auto conflict = find_abi_conflict(built_for, {version, "/opt/libmpi.so"});
      if (abi == built_for && abi != Abi::other) {
        EXPECT_EQ(conflict, std::nullopt) << version;
      } else {
        EXPECT_THAT(conflict, Optional(HasSubstr(name)));
      }
    }
  }
}

TEST(MpiAbi, TheLinkedMpiIsTakenUnlessItIsKnownNotToFit) {
  EXPECT_FALSE(find_abi_conflict(Abi::other, {"HPE MPT 2.23", "libmpi.so", true}));
  EXPECT_FALSE(find_abi_conflict(Abi::open_mpi, {"A vendor's MPI", "libmpi.so.40", true}));
  EXPECT_TRUE(find_abi_conflict(Abi::open_mpi, {"MPICH Version: 4", "libmpi.so.12", true}));
}

TEST(MpiAbi, TheStandardsAbiIsNotThatOfItsProduct) {
  EXPECT_TRUE(find_abi_conflict(Abi::mpich, {"MPICH Version: 5", "/lib/libmpi_abi.so.1"}));
  EXPECT_FALSE(find_abi_conflict(Abi::other, {"MPICH Version: 5", "/lib/libmpi_abi.so.1", true}));
}

}  // namespace
}  // namespace collectives::mpi
