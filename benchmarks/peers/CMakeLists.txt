# Modules that `collectives-bench --against NAME` loads. Each is built only if its library is found.

# add_peer(<name> <source> <library>...)
function(add_peer name source)
  collectives_module(collectives_bench_${name} bench-${name}
    SOURCES ${source} USES collectives collectives_harness ${ARGN})
  add_dependencies(collectives-bench collectives_bench_${name})
endfunction()

function(add_mpi_peer name library)
  add_peer(${name} mpi.cpp ${library})
  target_compile_definitions(collectives_bench_${name} PRIVATE
    PEER_NAME="${name}" OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)
endfunction()

find_package(MPI COMPONENTS C)
if(MPI_C_FOUND)
  add_mpi_peer(mpi MPI::MPI_C)
endif()

# FindMPI finds only the system's default.
find_package(PkgConfig QUIET)
if(PKG_CONFIG_FOUND)
  pkg_check_modules(MPICH QUIET mpich)
endif()
if(MPICH_FOUND)
  find_library(MPICH_LIBRARY mpich HINTS ${MPICH_LIBRARY_DIRS})
endif()
if(MPICH_FOUND AND MPICH_LIBRARY)
  add_mpi_peer(mpich ${MPICH_LIBRARY})
  target_include_directories(collectives_bench_mpich SYSTEM PRIVATE ${MPICH_INCLUDE_DIRS})
endif()

# Not found unasked, so that no package comes to depend on a proprietary library.
set(COLLECTIVES_PEERS "" CACHE PATH "The folder in which scripts/install-peers has put more peers")
foreach(name impi mpich5 openmpi5 oneccl)
  set(prefix ${COLLECTIVES_PEERS}/${name})
  if(NOT COLLECTIVES_PEERS OR NOT EXISTS ${prefix}/include)
    continue()
  endif()
  if(name STREQUAL "oneccl")
    add_peer(${name} oneccl.cpp ${prefix}/lib/libccl.so)
  else()
    add_mpi_peer(${name} ${prefix}/lib/libmpi.so)
  endif()
  target_include_directories(collectives_bench_${name} SYSTEM PRIVATE ${prefix}/include)
  # Tells `collectives sweep` where the launcher is.
  set(note $<TARGET_FILE_DIR:collectives_bench_${name}>/bench-${name}.prefix)
  file(GENERATE OUTPUT ${note} CONTENT ${prefix})
  install(FILES ${note} DESTINATION ${CMAKE_INSTALL_LIBDIR}/collectives)
endforeach()

find_path(GLOO_INCLUDE_DIR gloo/alltoallv.h)
find_library(GLOO_LIBRARY libgloo.so)
if(GLOO_INCLUDE_DIR AND GLOO_LIBRARY)
  # Gloo's version number does not follow its interface.
  file(STRINGS ${GLOO_INCLUDE_DIR}/gloo/rendezvous/context.h gloo_fits REGEX "Store& store")
  if(gloo_fits)
    add_peer(gloo gloo.cpp ${GLOO_LIBRARY})
    target_include_directories(collectives_bench_gloo SYSTEM PRIVATE ${GLOO_INCLUDE_DIR})
    # Its reductions are plain loops in its headers, which -O2 would leave scalar.
    target_compile_options(collectives_bench_gloo PRIVATE $<$<CONFIG:Release>:-O3>)
  else()
    message(STATUS "This Gloo has another rendezvous: building collectives-bench without it")
  endif()
endif()

if(COLLECTIVES_HAVE_CUDA)
  find_path(NCCL_INCLUDE_DIR nccl.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
  find_library(NCCL_LIBRARY nccl HINTS ${CUDAToolkit_LIBRARY_DIR})
endif()
if(COLLECTIVES_HAVE_CUDA AND NCCL_INCLUDE_DIR AND NCCL_LIBRARY)
  file(STRINGS ${NCCL_INCLUDE_DIR}/nccl.h nccl_version REGEX "^#define NCCL_VERSION_CODE ")
  string(REGEX MATCH "[0-9]+" nccl_version "${nccl_version}")
  # 2.28 is the first with all-to-all, gather and scatter.
  if(nccl_version GREATER_EQUAL 22800)
    add_peer(nccl nccl.cpp ${NCCL_LIBRARY} CUDA::cudart_static)
    target_include_directories(collectives_bench_nccl SYSTEM PRIVATE ${NCCL_INCLUDE_DIR})
    # Modules are loaded globally, and this one's CUDA runtime is for itself alone.
    target_link_options(collectives_bench_nccl PRIVATE LINKER:--exclude-libs,ALL)
  else()
    message(STATUS "NCCL is older than 2.28: building collectives-bench without it")
  endif()
endif()
