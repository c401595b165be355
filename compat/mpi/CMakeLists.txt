# The MPI layer: one library to preload, and a module for each ABI whose mpi.h is found. None links
# an MPI, since the program brings its own.

if(COLLECTIVES_SANITIZE)
  return()  # A sanitizer's runtime must be the first library of a program.
endif()

# add_mpi_abi(<folder>...): a module for the mpi.h there, unless its ABI has one already.
function(add_mpi_abi)
  find_file(header mpi.h PATHS ${ARGN} NO_DEFAULT_PATH NO_CACHE)
  if(NOT header)
    return()
  endif()
  file(STRINGS ${header} mark REGEX "^#define (OPEN_MPI|MPICH_VERSION) ")
  if(mark MATCHES OPEN_MPI)
    set(abi openmpi)
  else()
    set(abi mpich)
  endif()
  if(NOT mark OR TARGET collectives_mpi_layer_${abi})
    return()
  endif()
  collectives_module(collectives_mpi_layer_${abi} mpi-layer-${abi}
    SOURCES comm.cpp comm_table.cpp data.cpp entries.cpp environment.cpp equal_blocks.cpp job.cpp
            layer.cpp packed.cpp policy.cpp predefined.cpp reductions.cpp tally.cpp
            unequal_blocks.cpp
    USES collectives ${CMAKE_DL_LIBS})
  target_include_directories(collectives_mpi_layer_${abi} SYSTEM PRIVATE ${ARGN})
  target_compile_definitions(collectives_mpi_layer_${abi} PRIVATE OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)

  if(NOT TARGET collectives_mpi_preload)
    collectives_module(collectives_mpi_preload libcollectives_mpi
      SOURCES preload.c USES Threads::Threads ${CMAKE_DL_LIBS})
    target_compile_definitions(collectives_mpi_preload PRIVATE _GNU_SOURCE)
  endif()
  add_dependencies(collectives_mpi_preload collectives_mpi_layer_${abi})
endfunction()

# FindMPI finds only the system's default.
find_package(MPI COMPONENTS C)
if(MPI_C_FOUND)
  add_mpi_abi(${MPI_C_INCLUDE_DIRS} ${MPI_C_HEADER_DIR})
endif()
find_package(PkgConfig QUIET)
if(PKG_CONFIG_FOUND)
  foreach(package ompi-c mpich)
    pkg_check_modules(LAYER_${package} QUIET ${package})
    add_mpi_abi(${LAYER_${package}_INCLUDE_DIRS})
  endforeach()
endif()
