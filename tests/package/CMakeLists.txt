if(COLLECTIVES_HAVE_CUDA)
  set(nvcc ${CMAKE_CUDA_COMPILER})
endif()
collectives_command_test(package LABELS slow
  COMMAND bash ${CMAKE_CURRENT_SOURCE_DIR}/check_package.sh ${PROJECT_SOURCE_DIR}
          ${PROJECT_BINARY_DIR} ${nvcc})

# scripts/test-packages runs the tests that compile the library anew.
collectives_python_test(parent parent_test.py CLASSES Configured LABELS slow)
# No Debian package holds the libraries that the modules of COLLECTIVES_PEERS need.
if(EXISTS /etc/debian_version AND TARGET collectives_mpi AND TARGET collectives_ucx
   AND NOT COLLECTIVES_PEERS)
  # Its cases share one package, which takes longer to make than they take to run.
  collectives_command_test(deb LABELS slow
    COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/deb_test.py ${PROJECT_BINARY_DIR})
endif()
