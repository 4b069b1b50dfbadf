! Data Services: reads stored steps, for Fortran 2018. docs/fortran.md describes each call.
!
! As in dataservices.F90, no public call that takes an array is bound straight to C.
module dataservices_read
  use, intrinsic :: iso_c_binding
  use dataservices, only: DS_OK, DS_ERR_ARGUMENT, DS_ERR_STATE, DS_ERR_CONFIG, DS_ERR_IO, &
                          DS_ERR_SYSTEM
#ifdef DS_WITH_MPI
  use mpi_f08, only: MPI_Comm
#endif
  implicit none
  private

  public :: ds_read_open, ds_read_close, ds_read_list, ds_read_missed, ds_read_last_error
  public :: ds_read_step, ds_read_newest, ds_read_newest_agreed, ds_read_next, ds_read_release
  public :: ds_describe, ds_describe_field, ds_get, ds_get_grid, ds_get_attr
  public :: ds_share, ds_locate_rank, ds_locate_patch

  public :: DS_OK, DS_ERR_ARGUMENT, DS_ERR_STATE, DS_ERR_CONFIG, DS_ERR_IO, DS_ERR_SYSTEM
  integer, parameter, public :: DS_ERR_NOT_FOUND = 32, DS_ERR_INCOMPLETE = 33, &
                                DS_ERR_TIMEOUT = 34, DS_ERR_ENDED = 35
  integer, parameter, public :: DS_RECORDS = 0, DS_ARRAY = 1, DS_GRID = 2
  integer, parameter, public :: DS_I8 = 0, DS_I16 = 1, DS_I32 = 2, DS_I64 = 3, DS_U8 = 4, &
                                DS_U16 = 5, DS_U32 = 6, DS_U64 = 7, DS_F16 = 8, DS_F32 = 9, &
                                DS_F64 = 10, DS_CHAR = 11

  type, bind(C), public :: ds_reader
    type(c_ptr), private :: handle = c_null_ptr
  end type

  type, bind(C), public :: ds_step
    type(c_ptr), private :: handle = c_null_ptr
  end type

  type, public :: ds_field
    character(:), allocatable :: name
    integer :: kind = DS_RECORDS, type = DS_F64, components = 0
    ! Fastest first, and without the components.
    integer(c_int64_t), allocatable :: shape(:)
    ! Of a grid, `missing` counts the cells that no rank has.
    integer(c_int64_t) :: patches = 0, missing = 0
  end type

  type, public :: ds_attr
    character(:), allocatable :: name
    integer :: type = DS_F64, count = 0
  end type

  type, public :: ds_step_info
    integer(c_int64_t) :: number = -1, records = 0
    character(:), allocatable :: path
    logical :: complete = .false.
    integer :: ranks = 0
    type(ds_field), allocatable :: fields(:)
    type(ds_attr), allocatable :: attrs(:)
  end type

  ! The structures of <ds/tap.h> and <ds/read.h>.

  integer, parameter :: max_dims = 8

  type, bind(C) :: c_box
    integer(c_int) :: dims, fortran_order
    integer(c_int64_t), dimension(max_dims) :: global, offset, count, ghost_lo, ghost_hi
  end type

  type, bind(C) :: c_cut
    integer(c_int64_t) :: start, stride, count
    integer(c_int) :: dropped
  end type

  type, bind(C) :: c_field
    type(c_ptr) :: name
    integer(c_int) :: kind, type
    integer(c_size_t) :: components
    integer(c_int) :: dims
    integer(c_int64_t) :: shape(max_dims)
    integer(c_size_t) :: patches
    integer(c_int) :: cut_dims
    type(c_cut) :: cut(max_dims)
  end type

  type, bind(C) :: c_grid_info
    integer(c_size_t) :: missing
    type(c_ptr) :: fill
    integer(c_int) :: had_ghosts
  end type

  type, bind(C) :: c_attr
    type(c_ptr) :: name
    integer(c_int) :: type
    integer(c_size_t) :: count
  end type

  type, bind(C) :: c_step_info
    integer(c_int64_t) :: number
    type(c_ptr) :: path
    integer(c_int) :: complete, ranks
    integer(c_size_t) :: records, field_count, attr_count
    type(c_ptr) :: fields, attrs
  end type

  abstract interface
    ! Replaces each value by the least that any rank has. Returns 0 if it could.
    integer(c_int) function ds_minimum_fn(values, count, context) bind(C)
      import
      integer(c_int), value :: count
      integer(c_int64_t), intent(inout) :: values(count)
      type(c_ptr), value :: context
    end function
  end interface
  public :: ds_minimum_fn

#include "read_interfaces.inc"

#ifdef DS_WITH_MPI
  public :: ds_read_newest_mpi
  interface ds_read_newest_mpi
    subroutine dsf_newest_with_f08(comm, reader, step, ierr)
      import
      type(MPI_Comm), intent(in) :: comm
      type(ds_reader), intent(in) :: reader
      type(ds_step), intent(out) :: step
      integer, intent(out), optional :: ierr
    end subroutine

    subroutine dsf_newest_with_integer(comm, reader, step, ierr)
      import
      integer, intent(in) :: comm
      type(ds_reader), intent(in) :: reader
      type(ds_step), intent(out) :: step
      integer, intent(out), optional :: ierr
    end subroutine
  end interface
#endif

contains

  subroutine ds_read_open(service, reader, output, incomplete, ierr, next_run)
    character(*), intent(in) :: service
    type(ds_reader), intent(out) :: reader
    character(*), intent(in), optional :: output
    logical, intent(in), optional :: incomplete, next_run
    integer, intent(out), optional :: ierr
    integer(c_int) :: flags
    flags = 0
    if (present(incomplete)) flags = merge(1, 0, incomplete)
    if (present(next_run)) flags = flags + merge(2, 0, next_run)
    if (present(output)) then
      call finish(c_read_open(for_c(output), for_c(service), flags, reader%handle), ierr)
    else
      call finish(c_read_open(service=for_c(service), flags=flags, reader=reader%handle), ierr)
    end if
  end subroutine

  subroutine ds_read_close(reader, ierr)
    type(ds_reader), intent(inout) :: reader
    integer, intent(out), optional :: ierr
    call finish(c_read_close(reader%handle), ierr)
    reader%handle = c_null_ptr
  end subroutine

  subroutine ds_read_list(reader, numbers, ierr)
    type(ds_reader), intent(in) :: reader
    integer(c_int64_t), allocatable, intent(out) :: numbers(:)
    integer, intent(out), optional :: ierr
    call list_steps(c_read_list, reader, numbers, ierr)
  end subroutine

  subroutine ds_read_missed(reader, numbers, ierr)
    type(ds_reader), intent(in) :: reader
    integer(c_int64_t), allocatable, intent(out) :: numbers(:)
    integer, intent(out), optional :: ierr
    call list_steps(c_read_missed, reader, numbers, ierr)
  end subroutine

  subroutine list_steps(list, reader, numbers, ierr)
    procedure(c_read_list) :: list
    type(ds_reader), intent(in) :: reader
    integer(c_int64_t), allocatable, intent(out) :: numbers(:)
    integer, intent(out), optional :: ierr
    integer(c_int64_t), pointer :: listed(:)
    type(c_ptr) :: first
    integer(c_size_t) :: count
    allocate (numbers(0))
    if (failed(list(reader%handle, first, count), ierr)) return
    if (count == 0) return
    call c_f_pointer(first, listed, [count])
    numbers = listed
  end subroutine

  subroutine ds_read_step(reader, number, step, ierr)
    type(ds_reader), intent(in) :: reader
    type(*), intent(in) :: number(..)
    type(ds_step), intent(out) :: step
    integer, intent(out), optional :: ierr
    call dsf_read_step(reader, number, step, ierr)
  end subroutine

  subroutine ds_read_newest(reader, step, ierr)
    type(ds_reader), intent(in) :: reader
    type(ds_step), intent(out) :: step
    integer, intent(out), optional :: ierr
    call finish(c_read_newest(reader%handle, step%handle), ierr)
  end subroutine

  subroutine ds_read_newest_agreed(reader, rank, minimum, context, step, ierr)
    type(ds_reader), intent(in) :: reader
    integer, intent(in) :: rank
    procedure(ds_minimum_fn) :: minimum
    type(c_ptr), intent(in) :: context
    type(ds_step), intent(out) :: step
    integer, intent(out), optional :: ierr
    call finish(c_read_newest_agreed(reader%handle, rank, minimum, context, step%handle), ierr)
  end subroutine

  subroutine ds_read_next(reader, after, step, timeout_seconds, ierr)
    type(ds_reader), intent(in) :: reader
    type(*), intent(in) :: after(..)
    type(ds_step), intent(out) :: step
    real, intent(in), optional :: timeout_seconds
    integer, intent(out), optional :: ierr
    real(c_double) :: limit
    limit = -1
    if (present(timeout_seconds)) limit = timeout_seconds
    call dsf_read_next(reader, after, limit, step, ierr)
  end subroutine

  subroutine ds_read_release(step, ierr)
    type(ds_step), intent(inout) :: step
    integer, intent(out), optional :: ierr
    call finish(c_read_release(step%handle), ierr)
    step%handle = c_null_ptr
  end subroutine

  subroutine ds_describe(step, info, ierr)
    type(ds_step), intent(in) :: step
    type(ds_step_info), intent(out) :: info
    integer, intent(out), optional :: ierr
    type(c_ptr) :: address
    type(c_step_info), pointer :: given
    type(c_field), pointer :: fields(:)
    type(c_attr), pointer :: attrs(:)
    integer :: i
    if (failed(c_describe(step%handle, address), ierr)) return
    call c_f_pointer(address, given)
    info%number = given%number
    info%records = given%records
    info%complete = given%complete /= 0
    info%ranks = given%ranks
    call copy_text(given%path, info%path)
    allocate (info%fields(given%field_count), info%attrs(given%attr_count))
    call c_f_pointer(given%fields, fields, shape(info%fields))
    call c_f_pointer(given%attrs, attrs, shape(info%attrs))
    do i = 1, size(info%attrs)
      call copy_text(attrs(i)%name, info%attrs(i)%name)
      info%attrs(i)%type = attrs(i)%type
      info%attrs(i)%count = int(attrs(i)%count)
    end do
    do i = 1, size(info%fields)
      if (failed(copy_field(step, fields(i), info%fields(i)), ierr)) return
    end do
  end subroutine

  subroutine ds_describe_field(step, name, field, ierr)
    type(ds_step), intent(in) :: step
    character(*), intent(in) :: name
    type(ds_field), intent(out) :: field
    integer, intent(out), optional :: ierr
    type(c_ptr) :: address
    type(c_field), pointer :: given
    if (failed(c_describe_field(step%handle, for_c(name), address), ierr)) return
    call c_f_pointer(address, given)
    call finish(copy_field(step, given, field), ierr)
  end subroutine

  subroutine ds_get(step, name, data, first, ierr)
    type(ds_step), intent(in) :: step
    character(*), intent(in) :: name
    type(*), intent(inout) :: data(..)
    type(*), intent(in), optional :: first(..)
    integer, intent(out), optional :: ierr
    call dsf_get(step, name, data, first, ierr)
  end subroutine

  subroutine ds_get_grid(step, name, data, global, offset, ghosts, ghosts_hi, ierr)
    type(ds_step), intent(in) :: step
    character(*), intent(in) :: name
    type(*), intent(inout) :: data(..)
    type(*), intent(in), optional :: global(..), offset(..), ghosts(..), ghosts_hi(..)
    integer, intent(out), optional :: ierr
    call dsf_get_grid(step, name, data, global, offset, ghosts, ghosts_hi, ierr)
  end subroutine

  subroutine ds_get_attr(step, name, value, ierr)
    type(ds_step), intent(in) :: step
    character(*), intent(in) :: name
    type(*), intent(inout) :: value(..)
    integer, intent(out), optional :: ierr
    call dsf_get_attr(step, name, value, ierr)
  end subroutine

  subroutine ds_share(total, rank, ranks, first, count, ierr)
    type(*), intent(in) :: total(..)
    integer, intent(in) :: rank, ranks
    type(*), intent(inout) :: first(..), count(..)
    integer, intent(out), optional :: ierr
    call dsf_share(total, rank, ranks, first, count, ierr)
  end subroutine

  subroutine ds_locate_rank(step, name, rank, first, count, ierr)
    type(ds_step), intent(in) :: step
    character(*), intent(in) :: name
    integer, intent(in) :: rank
    type(*), intent(inout) :: first(..), count(..)
    integer, intent(out), optional :: ierr
    call dsf_locate_rank(step, name, rank, first, count, ierr)
  end subroutine

  subroutine ds_locate_patch(step, name, index, rank, offset, count, ierr)
    type(ds_step), intent(in) :: step
    character(*), intent(in) :: name
    integer, intent(in) :: index
    integer, intent(out) :: rank
    integer(c_int64_t), allocatable, intent(out) :: offset(:), count(:)
    integer, intent(out), optional :: ierr
    type(c_box) :: box
    if (failed(c_locate_patch(step%handle, for_c(name), int(index, c_size_t), rank, box), ierr)) &
      return
    offset = box%offset(box%dims:1:-1)
    count = box%count(box%dims:1:-1)
  end subroutine

  function ds_read_last_error() result(text)
    character(:), allocatable :: text
    character(2048) :: padded
    call dsf_read_last_error(padded)
    text = trim(padded)
  end function

  logical function failed(code, ierr)
    integer(c_int), intent(in) :: code
    integer, intent(out), optional :: ierr
    call finish(code, ierr)
    failed = code /= DS_OK
  end function

  pure function for_c(text)
    character(*), intent(in) :: text
    character(len_trim(text) + 1, c_char) :: for_c
    for_c = trim(text)//c_null_char
  end function

  subroutine copy_text(address, text)
    type(c_ptr), intent(in) :: address
    character(:), allocatable, intent(out) :: text
    character(1, c_char), pointer :: chars(:)
    call c_f_pointer(address, chars, [c_strlen(address)])
    allocate (character(size(chars)) :: text)
    text = transfer(chars, text)
  end subroutine

  integer(c_int) function copy_field(step, given, field) result(code)
    type(ds_step), intent(in) :: step
    type(c_field), intent(in) :: given
    type(ds_field), intent(inout) :: field
    type(c_grid_info) :: grid
    call copy_text(given%name, field%name)
    field%kind = given%kind
    field%type = given%type
    field%components = int(given%components)
    field%shape = given%shape(given%dims:1:-1)
    field%patches = given%patches
    code = DS_OK
    if (field%kind /= DS_GRID) return
    code = c_describe_grid(step%handle, for_c(field%name), grid)
    if (code == DS_OK) field%missing = grid%missing
  end function

end module
