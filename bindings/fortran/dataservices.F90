! Data Services: the tap, for Fortran 2018. docs/fortran.md describes each call.
!
! No public call that takes an array is bound straight to C. If it were, and were given `a%member`
! of an allocatable `a`, gfortran 12 and 14 would move `a` itself by the member's offset.
module dataservices
  use, intrinsic :: iso_c_binding
#ifdef DS_WITH_MPI
  use mpi_f08, only: MPI_Comm
#endif
  implicit none
  private

  public :: ds_init, ds_open, ds_begin, ds_put, ds_put_grid, ds_put_array, ds_put_attr
  public :: ds_end, ds_cancel, ds_flush, ds_finalize, ds_last_error
  public :: ds_compute_begin, ds_compute_end, ds_iteration
  public :: ds_signal, ds_get_event, ds_get_param, ds_set_device_stream

  integer, parameter, public :: DS_OK = 0, DS_ERR_ARGUMENT = 1, DS_ERR_STATE = 2, &
                                DS_ERR_CONFIG = 3, DS_ERR_IO = 4, DS_ERR_SYSTEM = 5

  type, bind(C), public :: ds_tap
    type(c_ptr), private :: handle = c_null_ptr
  end type

  type, bind(C), public :: ds_stream
    type(c_ptr), private :: handle = c_null_ptr
  end type

  interface
    subroutine dsf_init(rank, ranks, tap, config, ierr) bind(C)
      import
      integer(c_int), intent(in) :: rank, ranks
      type(ds_tap), intent(out) :: tap
      character(*, c_char), intent(in), optional :: config
      integer(c_int), intent(out), optional :: ierr
    end subroutine

    subroutine ds_open(tap, name, stream, ierr) bind(C, name="dsf_open")
      import
      type(ds_tap), intent(in) :: tap
      character(*, c_char), intent(in) :: name
      type(ds_stream), intent(out) :: stream
      integer(c_int), intent(out), optional :: ierr
    end subroutine

    subroutine ds_begin(stream, step, ierr) bind(C, name="dsf_begin")
      import
      type(ds_stream), intent(in) :: stream
      type(*), intent(in) :: step(..)
      integer(c_int), intent(out), optional :: ierr
    end subroutine

    subroutine dsf_put(stream, name, data, copy, ierr) bind(C)
      import
      type(ds_stream), intent(in) :: stream
      character(*, c_char), intent(in) :: name
      type(*), intent(in), target, asynchronous :: data(..)
      logical(c_bool), value :: copy
      integer(c_int), intent(out), optional :: ierr
    end subroutine

    subroutine dsf_put_grid(stream, name, data, global, offset, ghosts, ghosts_hi, copy, ierr) &
        bind(C)
      import
      type(ds_stream), intent(in) :: stream
      character(*, c_char), intent(in) :: name
      type(*), intent(in), target, asynchronous :: data(..)
      type(*), intent(in), optional :: global(..), offset(..), ghosts(..), ghosts_hi(..)
      logical(c_bool), value :: copy
      integer(c_int), intent(out), optional :: ierr
    end subroutine

    subroutine dsf_put_array(stream, name, data, copy, ierr) bind(C)
      import
      type(ds_stream), intent(in) :: stream
      character(*, c_char), intent(in) :: name
      type(*), intent(in), target, asynchronous :: data(..)
      logical(c_bool), value :: copy
      integer(c_int), intent(out), optional :: ierr
    end subroutine

    subroutine dsf_put_attr(stream, name, value, ierr) bind(C)
      import
      type(ds_stream), intent(in) :: stream
      character(*, c_char), intent(in) :: name
      type(*), intent(in) :: value(..)
      integer(c_int), intent(out), optional :: ierr
    end subroutine

    subroutine ds_signal(tap, event, ierr) bind(C, name="dsf_signal")
      import
      type(ds_tap), intent(in) :: tap
      character(*, c_char), intent(in) :: event
      integer(c_int), intent(out), optional :: ierr
    end subroutine

    subroutine ds_get_event(stream, event, count, ierr) bind(C, name="dsf_get_event")
      import
      type(ds_stream), intent(in) :: stream
      character(*, c_char), intent(in) :: event
      integer(c_int64_t), intent(out) :: count
      integer(c_int), intent(out), optional :: ierr
    end subroutine

    subroutine dsf_get_param(stream, service, name, values, ierr) bind(C)
      import
      type(ds_stream), intent(in) :: stream
      character(*, c_char), intent(in) :: service, name
      real(c_double), intent(inout) :: values(..)
      integer(c_int), intent(out), optional :: ierr
    end subroutine

    subroutine ds_set_device_stream(stream, device_stream, ierr) &
        bind(C, name="dsf_set_device_stream")
      import
      type(ds_stream), intent(in) :: stream
      integer(c_intptr_t), value :: device_stream
      integer(c_int), intent(out), optional :: ierr
    end subroutine

    subroutine dsf_last_error(text) bind(C)
      import
      character(*, c_char), intent(out) :: text
    end subroutine
  end interface

  ! By type, since gfortran 12 passes a literal string to type(*) with no length.
  interface ds_put_attr
    module procedure attr_int8, attr_int16, attr_int32, attr_int64, attr_float, attr_double
    module procedure attr_float2, attr_double2, attr_logical, attr_bool, attr_text, attr_texts
  end interface

  abstract interface
    subroutine on_stream(stream, ierr) bind(C)
      import
      type(ds_stream), intent(in) :: stream
      integer(c_int), intent(out), optional :: ierr
    end subroutine

    subroutine on_tap(tap, ierr) bind(C)
      import
      type(ds_tap), intent(in) :: tap
      integer(c_int), intent(out), optional :: ierr
    end subroutine
  end interface

  procedure(on_stream), bind(C, name="dsf_end") :: ds_end
  procedure(on_stream), bind(C, name="dsf_cancel") :: ds_cancel
  procedure(on_stream), bind(C, name="dsf_flush") :: ds_flush
  procedure(on_tap), bind(C, name="dsf_finalize") :: ds_finalize
  procedure(on_tap), bind(C, name="dsf_compute_begin") :: ds_compute_begin
  procedure(on_tap), bind(C, name="dsf_compute_end") :: ds_compute_end
  procedure(on_tap), bind(C, name="dsf_iteration") :: ds_iteration

#ifdef DS_WITH_MPI
  public :: ds_init_mpi
  interface ds_init_mpi
    subroutine dsf_init_with_f08(comm, tap, config, ierr)
      import
      type(MPI_Comm), intent(in) :: comm
      type(ds_tap), intent(out) :: tap
      character(*), intent(in), optional :: config
      integer(c_int), intent(out), optional :: ierr
    end subroutine

    subroutine dsf_init_with_integer(comm, tap, config, ierr)
      import
      integer, intent(in) :: comm
      type(ds_tap), intent(out) :: tap
      character(*), intent(in), optional :: config
      integer(c_int), intent(out), optional :: ierr
    end subroutine
  end interface
#endif

contains

  ! gfortran 12 crashes if an optional string is passed on to C.
  subroutine ds_init(rank, ranks, tap, config, ierr)
    integer, intent(in) :: rank, ranks
    type(ds_tap), intent(out) :: tap
    character(*), intent(in), optional :: config
    integer, intent(out), optional :: ierr
    if (present(config)) then
      call dsf_init(rank, ranks, tap, trim(config), ierr)
    else
      call dsf_init(rank, ranks, tap, ierr=ierr)
    end if
  end subroutine

  subroutine ds_put(stream, name, data, ierr, copy)
    type(ds_stream), intent(in) :: stream
    character(*), intent(in) :: name
    type(*), intent(in), target, asynchronous :: data(..)
    integer, intent(out), optional :: ierr
    logical, intent(in), optional :: copy
    call dsf_put(stream, name, data, must_copy(data, copy), ierr)
  end subroutine

  subroutine ds_put_grid(stream, name, data, global, offset, ghosts, ghosts_hi, ierr, copy)
    type(ds_stream), intent(in) :: stream
    character(*), intent(in) :: name
    type(*), intent(in), target, asynchronous :: data(..)
    type(*), intent(in), optional :: global(..), offset(..), ghosts(..), ghosts_hi(..)
    integer, intent(out), optional :: ierr
    logical, intent(in), optional :: copy
    call dsf_put_grid(stream, name, data, global, offset, ghosts, ghosts_hi, &
                      must_copy(data, copy), ierr)
  end subroutine

  subroutine ds_put_array(stream, name, data, ierr, copy)
    type(ds_stream), intent(in) :: stream
    character(*), intent(in) :: name
    type(*), intent(in), target, asynchronous :: data(..)
    integer, intent(out), optional :: ierr
    logical, intent(in), optional :: copy
    call dsf_put_array(stream, name, data, must_copy(data, copy), ierr)
  end subroutine

  subroutine attr_int8(stream, name, value, ierr)
    integer(c_int8_t), intent(in) :: value(..)
#include "attribute.inc"
  end subroutine

  subroutine attr_int16(stream, name, value, ierr)
    integer(c_int16_t), intent(in) :: value(..)
#include "attribute.inc"
  end subroutine

  subroutine attr_int32(stream, name, value, ierr)
    integer(c_int32_t), intent(in) :: value(..)
#include "attribute.inc"
  end subroutine

  subroutine attr_int64(stream, name, value, ierr)
    integer(c_int64_t), intent(in) :: value(..)
#include "attribute.inc"
  end subroutine

  subroutine attr_float(stream, name, value, ierr)
    real(c_float), intent(in) :: value(..)
#include "attribute.inc"
  end subroutine

  subroutine attr_double(stream, name, value, ierr)
    real(c_double), intent(in) :: value(..)
#include "attribute.inc"
  end subroutine

  subroutine attr_float2(stream, name, value, ierr)
    complex(c_float_complex), intent(in) :: value(..)
#include "attribute.inc"
  end subroutine

  subroutine attr_double2(stream, name, value, ierr)
    complex(c_double_complex), intent(in) :: value(..)
#include "attribute.inc"
  end subroutine

  subroutine attr_logical(stream, name, value, ierr)
    logical, intent(in) :: value(..)
#include "attribute.inc"
  end subroutine

  subroutine attr_bool(stream, name, value, ierr)
    logical(c_bool), intent(in) :: value(..)
#include "attribute.inc"
  end subroutine

  subroutine attr_text(stream, name, value, ierr)
    character(*), intent(in) :: value
#include "attribute.inc"
  end subroutine

  subroutine attr_texts(stream, name, value, ierr)
    character(*), intent(in) :: value(:)
#include "attribute.inc"
  end subroutine

  subroutine ds_get_param(stream, service, name, values, ierr)
    type(ds_stream), intent(in) :: stream
    character(*), intent(in) :: service, name
    real(c_double), intent(inout) :: values(..)
    integer, intent(out), optional :: ierr
    call dsf_get_param(stream, service, name, values, ierr)
  end subroutine

  ! Nothing tells a variable from an expression, whose temporary is gone by ds_end. So data is
  ! copied unless the caller says otherwise. Even then, gfortran passes `a%member` as a temporary.
  ! Its lower bounds are 0, which only C can see. If the sample's does not show, any contiguous
  ! array may be one.
  logical(c_bool) function must_copy(data, asked)
    type(*), intent(in), target, asynchronous :: data(..)
    logical, intent(in), optional :: asked
    type :: pair
      integer :: first = 0, second = 0
    end type
    type(pair), target :: sample(2)
    must_copy = .true.
    if (.not. present(asked)) return
    if (asked) return
    must_copy = rank(data) == 0 .or. is_contiguous(data)
    if (looks_whole(data)) must_copy = looks_whole(sample%second)
  end function

  ! Whether it passes for a contiguous array variable.
  logical function looks_whole(data)
    type(*), intent(in), target, asynchronous :: data(..)
#ifdef __GFORTRAN__
    interface
      integer(c_int) function dsf_has_bounds(data)
        import
        type(*), intent(in), target, asynchronous :: data(..)
      end function
    end interface
    looks_whole = dsf_has_bounds(data) /= 0
#else
    looks_whole = rank(data) > 0
#endif
    if (looks_whole) looks_whole = is_contiguous(data)
  end function

  function ds_last_error() result(text)
    character(:), allocatable :: text
    character(2048) :: padded
    call dsf_last_error(padded)
    text = trim(padded)
  end function

end module
