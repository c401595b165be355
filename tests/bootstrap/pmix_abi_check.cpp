// Compiles only if the library's own declarations of PMIx match those of the installed pmix.h.
#include <pmix.h>

#include <string_view>
#include <type_traits>
#include <utility>

#include "bootstrap/launcher_services.hpp"
#include "bootstrap/pmix_abi.hpp"

namespace collectives::bootstrap {
namespace {

#define SAME_LAYOUT(Ours, Theirs) \
  static_assert(sizeof(Ours) == sizeof(Theirs) && alignof(Ours) == alignof(Theirs))
#define SAME_FIELD(Ours, ours, Theirs, theirs)                      \
  static_assert(offsetof(Ours, ours) == offsetof(Theirs, theirs) && \
                sizeof(std::declval<Ours>().ours) == sizeof(std::declval<Theirs>().theirs))

SAME_LAYOUT(PmixProcess, pmix_proc_t);
SAME_FIELD(PmixProcess, job, pmix_proc_t, nspace);
SAME_FIELD(PmixProcess, rank, pmix_proc_t, rank);

SAME_LAYOUT(PmixValue, pmix_value_t);
SAME_FIELD(PmixValue, type, pmix_value_t, type);
SAME_FIELD(PmixValue, text, pmix_value_t, data.string);
static_assert(offsetof(PmixValue, text) == offsetof(pmix_value_t, data.uint32));

SAME_LAYOUT(PmixInfo, pmix_info_t);
SAME_FIELD(PmixInfo, key, pmix_info_t, key);
SAME_FIELD(PmixInfo, flags, pmix_info_t, flags);
SAME_FIELD(PmixInfo, value, pmix_info_t, value);

SAME_LAYOUT(PmixPublished, pmix_pdata_t);
SAME_FIELD(PmixPublished, by, pmix_pdata_t, proc);
SAME_FIELD(PmixPublished, key, pmix_pdata_t, key);
SAME_FIELD(PmixPublished, value, pmix_pdata_t, value);

static_assert(kPmixString == PMIX_STRING);
static_assert(kPmixUint32 == PMIX_UINT32);
static_assert(kPmixWholeJob == PMIX_RANK_WILDCARD);
static_assert(kPmixNotFound == PMIX_ERR_NOT_FOUND);
static_assert(PMIX_SUCCESS == 0);
static_assert(std::string_view(kPmixJobSize) == PMIX_JOB_SIZE);
static_assert(std::string_view(kPmixLocalSize) == PMIX_LOCAL_SIZE);

/// One of the library's types, with PMIx's structs in place of its own.
// clang-format off
template <typename T> struct Real { using Type = T; };
template <typename T> using RealType = typename Real<T>::Type;
template <> struct Real<PmixProcess> { using Type = pmix_proc_t; };
template <> struct Real<PmixValue> { using Type = pmix_value_t; };
template <> struct Real<PmixInfo> { using Type = pmix_info_t; };
template <> struct Real<PmixPublished> { using Type = pmix_pdata_t; };
template <typename T> struct Real<const T> { using Type = const RealType<T>; };
template <typename T> struct Real<T*> { using Type = RealType<T>*; };
template <typename... T> struct Real<int(T...)> { using Type = int(RealType<T>...); };
// clang-format on

static_assert(std::is_same_v<RealType<PmixInit>, decltype(PMIx_Init)>);
static_assert(std::is_same_v<RealType<PmixFinalize>, decltype(PMIx_Finalize)>);
static_assert(std::is_same_v<RealType<PmixGet>, decltype(PMIx_Get)>);
static_assert(std::is_same_v<RealType<PmixPublish>, decltype(PMIx_Publish)>);
static_assert(std::is_same_v<RealType<PmixAbort>, decltype(PMIx_Abort)>);
static_assert(std::is_same_v<RealType<PmixLookup>, decltype(PMIx_Lookup)>);

}  // namespace
}  // namespace collectives::bootstrap
