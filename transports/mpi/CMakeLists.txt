find_package(MPI COMPONENTS C)
if(NOT MPI_C_FOUND)
  return()
endif()

collectives_module(collectives_mpi mpi
  SOURCES abi.cpp link.cpp mpi.cpp private_comm.cpp runtime.cpp
  USES collectives MPI::MPI_C ${CMAKE_DL_LIBS})
target_compile_definitions(collectives_mpi PRIVATE OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)
