if(NOT mpirun OR NOT TARGET collectives_mpi_layer_openmpi)
  return()
endif()

# add_mpi_programs(<abi> <library>): the programs that are built for each ABI. Debian gives each
# MPI's commands a suffix.
function(add_mpi_programs abi library)
  collectives_test_program(mpi_properties_${abi}
    SOURCES array.cpp movement.cpp properties.cpp reduction.cpp USES ${library} Threads::Threads)
  get_target_property(folders collectives_mpi_layer_${abi} INCLUDE_DIRECTORIES)
  target_include_directories(mpi_properties_${abi} SYSTEM PRIVATE ${folders})
  target_compile_definitions(mpi_properties_${abi} PRIVATE OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)

  find_program(compiler mpif90.${abi} NO_CACHE)
  find_program(gfortran gfortran NO_CACHE)
  if(compiler AND gfortran)
    set(program ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/mpi_fortran_${abi})
    add_custom_command(OUTPUT ${program} DEPENDS collectives.f90
      COMMAND ${compiler} -o ${program} ${CMAKE_CURRENT_SOURCE_DIR}/collectives.f90)
    add_custom_target(mpi_fortran_program_${abi} ALL DEPENDS ${program})
  endif()
endfunction()

add_mpi_programs(openmpi MPI::MPI_C)
collectives_test_program(mpi_scenarios SOURCES scenarios.cpp USES collectives MPI::MPI_C)
target_compile_definitions(mpi_scenarios PRIVATE OMPI_SKIP_MPICXX)
add_library(other_mpi MODULE other_mpi.c)
set(classes OpenMpi Rules Telemetry Errors Exec)

find_library(MPICH_LIBRARY mpich)
if(TARGET collectives_mpi_layer_mpich AND MPICH_LIBRARY)
  add_mpi_programs(mpich ${MPICH_LIBRARY})
  list(APPEND classes Mpich)
endif()

collectives_python_test(mpi_layer layer_test.py CLASSES ${classes} LABELS mpi)
