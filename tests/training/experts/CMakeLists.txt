collectives_test(experts SOURCES batch_sizes_test.cpp exchange_test.cpp rows_in_check_test.cpp
                         ../protection/supervised_job.cpp
                 USES collectives_experts collectives_protection collectives_support)
target_include_directories(experts_test PRIVATE ../../cuda/stand_in ../../cuda/offload
                                                ../../release/0.1.0/examples/experts)

# The benchmark checks the library and its two peers against each other.
if(TARGET experts-race AND mpirun)
  collectives_command_test(experts_race LABELS mpi
    COMMAND ${mpirun} --mca btl vader,self -n 3 $<TARGET_FILE:experts-race> 50 40 6 3 bf16 1)
endif()
