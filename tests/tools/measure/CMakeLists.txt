collectives_python_test(sweep sweep_test.py ARGUMENTS ${PROJECT_BINARY_DIR}
                        CLASSES Alone Arithmetic LABELS scripts)
collectives_python_test(sweep_peers sweep_test.py ARGUMENTS ${PROJECT_BINARY_DIR}
                        CLASSES BesidePeers LABELS mpi scripts)
if(COLLECTIVES_PEERS)
  collectives_python_test(sweep_more_peers sweep_test.py ARGUMENTS ${PROJECT_BINARY_DIR}
                          CLASSES BesidePeersOnRequest LABELS mpi scripts slow)
endif()
collectives_python_test(compare compare_test.py ARGUMENTS ${PROJECT_BINARY_DIR} LABELS scripts)
collectives_python_test(plot plot_test.py ARGUMENTS ${PROJECT_BINARY_DIR} LABELS slow scripts)
