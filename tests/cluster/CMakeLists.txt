collectives_test_program(cluster_member SOURCES member.cpp USES collectives)

foreach(name harness addresses containers doctor hosts partitions networks launchers status)
  collectives_python_test(cluster_${name} ${name}_test.py LABELS slow)
endforeach()

find_program(HYDRA_EXECUTABLE mpiexec.hydra)
if(HYDRA_EXECUTABLE)
  collectives_python_test(cluster_mpich mpich_test.py LABELS slow mpi
                          ENVIRONMENT MPIEXEC=${HYDRA_EXECUTABLE})
endif()

if(mpirun)
  collectives_test_program(cluster_member_with_mpi
    SOURCES member_with_mpi.cpp USES collectives MPI::MPI_C)
  target_compile_definitions(cluster_member_with_mpi PRIVATE OMPI_SKIP_MPICXX)
  collectives_python_test(cluster_mpirun mpirun_test.py LABELS slow mpi
                          ENVIRONMENT MPIRUN=${MPIEXEC_EXECUTABLE})
endif()
