// An MPI whose ABI the layer does not know.
// NOLINTBEGIN(readability-identifier-naming)
int PMPI_Init(void* argc, void* argv) { return argc != argv; }
int MPI_Init(void* argc, void* argv) { return PMPI_Init(argc, argv); }
int MPI_Barrier(long comm) { return (int)comm + 1; }
// NOLINTEND(readability-identifier-naming)
