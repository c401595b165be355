if(NOT mpirun)
  return()
endif()

collectives_test_program(mpi_test
  SOURCES abi_test.cpp application_test.cpp life_test.cpp main.cpp operations_test.cpp spy.cpp
          ${PROJECT_SOURCE_DIR}/transports/mpi/abi.cpp
  USES communicator_test_data MPI::MPI_C)
target_compile_definitions(mpi_test PRIVATE OMPI_SKIP_MPICXX)
add_dependencies(mpi_test collectives_mpi)

# mpi_job(<name> <ranks> <btl> <filter> [<label>...])
# MPI starts once in a process, so each way to start it is a job of its own.
function(mpi_job name ranks btl filter)
  collectives_command_test(mpi_${name} LABELS mpi ${ARGN} TIMEOUT 1200
    COMMAND ${mpirun} --mca btl ${btl},self -n ${ranks} $<TARGET_FILE:mpi_test> --gtest_brief=1
            --gtest_filter=${filter})
endfunction()

mpi_job(operations 3 vader OverMpi.*)
mpi_job(operations_over_tcp 2 tcp OverMpi.*)
mpi_job(application 3 vader InAnApplication.*)
mpi_job(errors_over_tcp 3 tcp InAnApplication.AfterAnError*)
mpi_job(not_started 2 vader LifeOfMpi.DoesNotStartUnlessItIsUsed)
mpi_job(finalized_first 2 vader LifeOfMpi.MayEndBeforeItsCommunicators)
mpi_job(large 2 vader GigabytesOverMpi.* large)

collectives_command_test(mpi_without_launcher LABELS mpi
  COMMAND mpi_test --gtest_brief=1 --gtest_filter=LifeOfMpi.NeedsALauncher)
collectives_command_test(mpi_abi LABELS mpi COMMAND mpi_test --gtest_brief=1 --gtest_filter=MpiAbi.*)
find_library(MPICH_LIBRARY libmpich.so.12)
if(MPICH_LIBRARY)
  collectives_command_test(mpi_foreign LABELS mpi ENVIRONMENT LD_PRELOAD=${MPICH_LIBRARY}
    COMMAND mpi_test --gtest_brief=1 --gtest_filter=LifeOfMpi.IsRefusedIfItIsMpich)
endif()
collectives_command_test(mpi_failing_rank LABELS mpi
  COMMAND sh -c "\"$@\" && exit 1 || test $? = 7" sh ${mpirun} --mca btl vader,self -n 2
          $<TARGET_FILE:mpi_test> --gtest_filter=LifeOfMpi.IsNotEndedByARankThatFails)

collectives_test_program(mpi_contract_test
  SOURCES contract_test.cpp USES transport_contract collectives_communicator GTest::gtest_main)
add_dependencies(mpi_contract_test collectives_mpi)
collectives_command_test(mpi_contract LABELS mpi
  COMMAND ${mpirun} --mca btl self -n 1 $<TARGET_FILE:mpi_contract_test> --gtest_brief=1)

# The transport and the benchmark's peer share one MPI.
if(TARGET collectives_bench_mpi)
  collectives_command_test(mpi_bench LABELS mpi
    COMMAND ${mpirun} --mca btl vader,self -n 2 $<TARGET_FILE:collectives-bench> all_reduce
            --sizes 8,1M -n 2 -w 0 --batches 1 --transport mpi --against mpi)
endif()
