! ds_init_mpi. These are outside the module, so that a program that calls neither needs no MPI.

subroutine dsf_init_with_f08(comm, tap, config, ierr)
  use dataservices, only: ds_init, ds_tap
  use mpi_f08
  implicit none
  type(MPI_Comm), intent(in) :: comm
  type(ds_tap), intent(out) :: tap
  character(*), intent(in), optional :: config
  integer, intent(out), optional :: ierr
  integer :: rank, ranks
  logical :: started, ended
  rank = -1
  ranks = 0
  call MPI_Initialized(started)
  call MPI_Finalized(ended)
  ! MPI would abort on these; ds_init reports that there are no ranks.
  if (started .and. .not. ended .and. comm /= MPI_COMM_NULL) then
    call MPI_Comm_rank(comm, rank)
    call MPI_Comm_size(comm, ranks)
  end if
  call ds_init(rank, ranks, tap, config, ierr)
end subroutine

subroutine dsf_init_with_integer(comm, tap, config, ierr)
  use dataservices, only: ds_init_mpi, ds_tap
  use mpi_f08, only: MPI_Comm
  implicit none
  integer, intent(in) :: comm
  type(ds_tap), intent(out) :: tap
  character(*), intent(in), optional :: config
  integer, intent(out), optional :: ierr
  call ds_init_mpi(MPI_Comm(comm), tap, config, ierr)
end subroutine
