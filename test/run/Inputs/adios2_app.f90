! An ADIOS2 application in Fortran. Its engine comes from adios2.xml.
program app
  use adios2
  implicit none
  type(adios2_adios) :: adios
  type(adios2_io) :: io
  type(adios2_engine) :: engine
  type(adios2_variable) :: field, positions
  real(8) :: t(0:5, 0:4), x(3, 7)
  integer :: error, i, half

  ! Without MPI, ADIOS2 2.12 does not end this string itself.
  call adios2_init(adios, "adios2.xml"//char(0), error)
  call adios2_declare_io(io, adios, "sim", error)
  call adios2_define_variable(field, io, "T", adios2_type_dp, 2, [8_8, 3_8], [0_8, 0_8], &
                              [4_8, 3_8], .false., error)
  call adios2_set_memory_selection(field, 2, [1_8, 2_8], [6_8, 5_8], error)
  call adios2_define_variable(positions, io, "x", adios2_type_dp, 2, [3_8, 7_8], [0_8, 0_8], &
                              [3_8, 7_8], .true., error)
  call adios2_open(engine, io, "out.bp", adios2_mode_write, error)
  call adios2_begin_step(engine, error)
  do half = 0, 1
    t = reshape([(i + 100 * half, i = 1, size(t))], shape(t))
    call adios2_set_selection(field, 2, [4_8 * half, 0_8], [4_8, 3_8], error)
    call adios2_put(engine, field, t, adios2_mode_sync, error)
  end do
  x = reshape([(i, i = 1, size(x))], shape(x))
  call adios2_put(engine, positions, x, error)
  call adios2_end_step(engine, error)
  call adios2_close(engine, error)
  call adios2_finalize(adios, error)
end program
