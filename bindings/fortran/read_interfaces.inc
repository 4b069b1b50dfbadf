! The C functions that dataservices_read.F90 calls.

! Those of <ds/read.h> that need no descriptor.
interface
  integer(c_int) function c_read_open(output, service, flags, reader) bind(C, name="ds_read_open")
    import
    character(1, c_char), intent(in), optional :: output(*)
    character(1, c_char), intent(in) :: service(*)
    integer(c_int), value :: flags
    type(c_ptr), intent(out) :: reader
  end function

  integer(c_int) function c_read_close(reader) bind(C, name="ds_read_close")
    import
    type(c_ptr), value :: reader
  end function

  integer(c_int) function c_read_list(reader, numbers, count) bind(C, name="ds_read_list")
    import
    type(c_ptr), value :: reader
    type(c_ptr), intent(out) :: numbers
    integer(c_size_t), intent(out) :: count
  end function

  integer(c_int) function c_read_missed(reader, numbers, count) bind(C, name="ds_read_missed")
    import
    type(c_ptr), value :: reader
    type(c_ptr), intent(out) :: numbers
    integer(c_size_t), intent(out) :: count
  end function

  integer(c_int) function c_read_newest(reader, step) bind(C, name="ds_read_newest")
    import
    type(c_ptr), value :: reader
    type(c_ptr), intent(out) :: step
  end function

  integer(c_int) function c_read_newest_agreed(reader, rank, minimum, context, step) &
      bind(C, name="ds_read_newest_agreed")
    import
    type(c_ptr), value :: reader, context
    integer(c_int), value :: rank
    procedure(ds_minimum_fn) :: minimum
    type(c_ptr), intent(out) :: step
  end function

  integer(c_int) function c_read_release(step) bind(C, name="ds_read_release")
    import
    type(c_ptr), value :: step
  end function

  integer(c_int) function c_describe(step, info) bind(C, name="ds_describe")
    import
    type(c_ptr), value :: step
    type(c_ptr), intent(out) :: info
  end function

  integer(c_int) function c_describe_field(step, name, field) bind(C, name="ds_describe_field")
    import
    type(c_ptr), value :: step
    character(1, c_char), intent(in) :: name(*)
    type(c_ptr), intent(out) :: field
  end function

  integer(c_int) function c_describe_grid(step, name, info) bind(C, name="ds_describe_grid")
    import
    type(c_ptr), value :: step
    character(1, c_char), intent(in) :: name(*)
    type(c_grid_info), intent(out) :: info
  end function

  integer(c_int) function c_locate_patch(step, name, index, rank, box) &
      bind(C, name="ds_locate_patch")
    import
    type(c_ptr), value :: step
    character(1, c_char), intent(in) :: name(*)
    integer(c_size_t), value :: index
    integer(c_int), intent(out) :: rank
    type(c_box), intent(out) :: box
  end function

  integer(c_size_t) function c_strlen(text) bind(C, name="strlen")
    import
    type(c_ptr), value :: text
  end function
end interface

! Those of ReadCalls.c.
interface
  subroutine finish(code, ierr) bind(C, name="dsf_read_finish")
    import
    integer(c_int), value :: code
    integer(c_int), intent(out), optional :: ierr
  end subroutine

  subroutine dsf_read_last_error(text) bind(C)
    import
    character(*, c_char), intent(out) :: text
  end subroutine

  subroutine dsf_read_step(reader, number, step, ierr) bind(C)
    import
    type(ds_reader), intent(in) :: reader
    type(*), intent(in) :: number(..)
    type(ds_step), intent(out) :: step
    integer(c_int), intent(out), optional :: ierr
  end subroutine

  subroutine dsf_read_next(reader, after, timeout_seconds, step, ierr) bind(C)
    import
    type(ds_reader), intent(in) :: reader
    type(*), intent(in) :: after(..)
    real(c_double), value :: timeout_seconds
    type(ds_step), intent(out) :: step
    integer(c_int), intent(out), optional :: ierr
  end subroutine

  subroutine dsf_get(step, name, data, first, ierr) bind(C)
    import
    type(ds_step), intent(in) :: step
    character(*, c_char), intent(in) :: name
    type(*), intent(inout) :: data(..)
    type(*), intent(in), optional :: first(..)
    integer(c_int), intent(out), optional :: ierr
  end subroutine

  subroutine dsf_get_grid(step, name, data, global, offset, ghosts, ghosts_hi, ierr) bind(C)
    import
    type(ds_step), intent(in) :: step
    character(*, c_char), intent(in) :: name
    type(*), intent(inout) :: data(..)
    type(*), intent(in), optional :: global(..), offset(..), ghosts(..), ghosts_hi(..)
    integer(c_int), intent(out), optional :: ierr
  end subroutine

  subroutine dsf_get_attr(step, name, value, ierr) bind(C)
    import
    type(ds_step), intent(in) :: step
    character(*, c_char), intent(in) :: name
    type(*), intent(inout) :: value(..)
    integer(c_int), intent(out), optional :: ierr
  end subroutine

  subroutine dsf_share(total, rank, ranks, first, count, ierr) bind(C)
    import
    type(*), intent(in) :: total(..)
    integer(c_int), value :: rank, ranks
    type(*), intent(inout) :: first(..), count(..)
    integer(c_int), intent(out), optional :: ierr
  end subroutine

  subroutine dsf_locate_rank(step, name, rank, first, count, ierr) bind(C)
    import
    type(ds_step), intent(in) :: step
    character(*, c_char), intent(in) :: name
    integer(c_int), value :: rank
    type(*), intent(inout) :: first(..), count(..)
    integer(c_int), intent(out), optional :: ierr
  end subroutine
end interface
