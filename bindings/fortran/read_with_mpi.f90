! ds_read_newest_mpi. These are outside the module, so that a program that calls neither needs no MPI.

subroutine dsf_newest_with_f08(comm, reader, step, ierr)
  use, intrinsic :: iso_c_binding
  use dataservices_read, only: ds_minimum_fn, ds_read_newest_agreed, ds_reader, ds_step
  use mpi_f08
  implicit none
  type(MPI_Comm), intent(in) :: comm
  type(ds_reader), intent(in) :: reader
  type(ds_step), intent(out) :: step
  integer, intent(out), optional :: ierr
  procedure(ds_minimum_fn), bind(C) :: dsf_minimum_mpi
  type(MPI_Comm), target :: context
  integer :: rank
  context = comm
  call MPI_Comm_rank(comm, rank)
  call ds_read_newest_agreed(reader, rank, dsf_minimum_mpi, c_loc(context), step, ierr)
end subroutine

subroutine dsf_newest_with_integer(comm, reader, step, ierr)
  use dataservices_read, only: ds_read_newest_mpi, ds_reader, ds_step
  use mpi_f08, only: MPI_Comm
  implicit none
  integer, intent(in) :: comm
  type(ds_reader), intent(in) :: reader
  type(ds_step), intent(out) :: step
  integer, intent(out), optional :: ierr
  call ds_read_newest_mpi(MPI_Comm(comm), reader, step, ierr)
end subroutine

function dsf_minimum_mpi(values, count, context) result(failure) bind(C)
  use, intrinsic :: iso_c_binding
  use mpi_f08
  implicit none
  integer(c_int), value :: count
  integer(c_int64_t), intent(inout) :: values(count)
  type(c_ptr), value :: context
  integer(c_int) :: failure
  type(MPI_Comm), pointer :: comm
  call c_f_pointer(context, comm)
  call MPI_Allreduce(MPI_IN_PLACE, values, count, MPI_INTEGER8, MPI_MIN, comm, failure)
end function
