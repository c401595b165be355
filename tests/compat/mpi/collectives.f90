! Every collective that the layer takes, from the module mpi. With an argument, some from mpi_f08.
program collectives
  implicit none
  if (command_argument_count() == 0) then
    call with_mpi()
  else
    call with_mpi_f08()
  end if

contains

  subroutine expect(name, is_right)
    character(*), intent(in) :: name
    logical, intent(in) :: is_right
    if (.not. is_right) error stop name // ' is wrong'
  end subroutine

  subroutine with_mpi()
    use mpi
    integer :: rank, n, ranks_sum, i, error, one(1), absolute, world
    integer, volatile :: hidden(1)
    integer(kind=MPI_ADDRESS_KIND) :: address(1)
    integer, allocatable :: ranks(:), ones(:), backwards(:), all_(:), got(:)
    double precision :: real_(2)
    double complex :: complex_(1), total(1)

    call MPI_Init(error)
    world = MPI_COMM_WORLD
    call MPI_Comm_rank(world, rank, error)
    call MPI_Comm_size(world, n, error)
    ranks = [(i, i = 0, n - 1)]
    ones = ranks * 0 + 1
    backwards = n - 1 - ranks
    ranks_sum = sum(ranks)
    got = -ones

    error = -1
    call MPI_Barrier(world, error)
    call expect('the error code', error == MPI_SUCCESS)

    real_ = [1d0, dble(rank)]
    call MPI_Allreduce(MPI_IN_PLACE, real_, 2, MPI_DOUBLE_PRECISION, MPI_SUM, world, error)
    call expect('allreduce', all(real_ == [n, ranks_sum]))
    complex_ = cmplx(rank, 1)
    call MPI_Reduce(complex_, total, 1, MPI_DOUBLE_COMPLEX, MPI_SUM, 1, world, error)
    if (rank == 1) call expect('reduce', total(1) == cmplx(ranks_sum, n))
    all_ = ranks + rank
    call MPI_Reduce_scatter_block(all_, one, 1, MPI_INTEGER, MPI_MAX, world, error)
    call expect('reduce_scatter_block', one(1) == rank + n - 1)
    call MPI_Reduce_scatter(MPI_IN_PLACE, all_, ones, MPI_INTEGER, MPI_SUM, world, error)
    call expect('reduce_scatter', all_(1) == n * rank + ranks_sum)

    hidden = rank + 7
    call MPI_Get_address(hidden, address(1), error)
    call MPI_Type_create_hindexed(1, ones, address, MPI_INTEGER, absolute, error)
    call MPI_Type_commit(absolute, error)
    call MPI_Bcast(MPI_BOTTOM, 1, absolute, 1, world, error)
    call expect('bcast', hidden(1) == 8)

    one = rank
    call MPI_Gather(one, 1, MPI_INTEGER, got, 1, MPI_INTEGER, 1, world, error)
    if (rank == 1) call expect('gather', all(got == ranks))
    call MPI_Gatherv(one, 1, MPI_INTEGER, got, ones, backwards, MPI_INTEGER, 1, world, error)
    if (rank == 1) call expect('gatherv', all(got == backwards))
    call MPI_Allgather(one, 1, MPI_INTEGER, got, 1, MPI_INTEGER, world, error)
    call expect('allgather', all(got == ranks))
    call MPI_Allgatherv(one, 1, MPI_INTEGER, got, ones, backwards, MPI_INTEGER, world, error)
    call expect('allgatherv', all(got == backwards))

    all_ = ranks + 10 * rank
    call MPI_Scatter(all_, 1, MPI_INTEGER, one, 1, MPI_INTEGER, 1, world, error)
    call expect('scatter', one(1) == rank + 10)
    call MPI_Scatterv(all_, ones, backwards, MPI_INTEGER, one, 1, MPI_INTEGER, 0, world, error)
    call expect('scatterv', one(1) == n - 1 - rank)
    call MPI_Alltoall(all_, 1, MPI_INTEGER, got, 1, MPI_INTEGER, world, error)
    call expect('alltoall', all(got == rank + 10 * ranks))
    call MPI_Alltoallv(all_, ones, ranks, MPI_INTEGER, got, ones, backwards, MPI_INTEGER, world, error)
    call expect('alltoallv', all(got == rank + 10 * backwards))

    real_ = [dble(rank), dble(rank)]
    call MPI_Allreduce(MPI_IN_PLACE, real_, 1, MPI_2DOUBLE_PRECISION, MPI_MAXLOC, world, error)
    call expect('maxloc', all(real_ == n - 1))
    call MPI_Finalize(error)
  end subroutine

  subroutine with_mpi_f08()
    use mpi_f08
    integer :: rank, n, level
    real :: values(4)

    call MPI_Init_thread(MPI_THREAD_FUNNELED, level)
    call MPI_Comm_rank(MPI_COMM_WORLD, rank)
    call MPI_Comm_size(MPI_COMM_WORLD, n)
    call MPI_Barrier(MPI_COMM_WORLD)
    values = 2
    call MPI_Allreduce(MPI_IN_PLACE, values, 4, MPI_REAL, MPI_PROD, MPI_COMM_WORLD)
    call expect('allreduce', all(values == 2**n))
    values = rank
    call MPI_Bcast(values, 4, MPI_REAL, 1, MPI_COMM_WORLD)
    call expect('bcast', all(values == 1))
    call MPI_Finalize()
  end subroutine

end program
