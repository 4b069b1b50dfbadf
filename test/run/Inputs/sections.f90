! Puts every type, and every kind of section. fortran.py says what each should become.
program sections
  use mpi
  use dataservices
  use, intrinsic :: iso_fortran_env
  implicit none

  type :: particle
    integer(int16) :: tag
    real(real64) :: x(3)
  end type

  integer, parameter :: n = 5
  real(real64), asynchronous :: table(4, 2 * n), cube(2, 3, n), field(0:4, 0:3)
  real(real32), allocatable, asynchronous :: none(:)
  type(particle), allocatable, asynchronous :: particles(:)
  real(real64), allocatable, asynchronous :: whole(:)
  integer(int8), asynchronous :: tiny(n)
  integer(int64), asynchronous :: long(n)
  complex(real32), asynchronous :: waves(n, 2)
  logical, asynchronous :: flags(n)
  logical(int64) :: wide(n)
  character(20) :: padded = "padded"
  type(ds_tap) :: tap
  type(ds_stream) :: out
  integer :: rank, ierr, i
  integer(int64) :: times
  real(real64) :: hi(3)

  call MPI_Init(ierr)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, ierr)
  call ds_init_mpi(MPI_COMM_NULL, tap, ierr=ierr)
  call expect("no rank")
  call ds_init_mpi(MPI_COMM_WORLD, tap, "absent.toml", ierr)
  call expect("absent.toml")
  call ds_init_mpi(MPI_COMM_WORLD, tap)
  call ds_open(tap, "atoms", out)

  table = reshape([(100 * rank + i, i = 1, 40)], shape(table))
  cube = reshape([(i, i = 1, 30)], shape(cube))
  field = reshape([(100 * rank + i, i = 1, 20)], shape(field))
  particles = [(particle(int(i, int16), [i, 2 * i, 3 * i]), i = 1, n)]
  tiny = [(int(-i, int8), i = 1, n)]
  long = [(2_int64**40 + i, i = 1, n)]
  waves = reshape([(cmplx(i, -i), i = 1, 2 * n)], shape(waves))
  flags = tiny < -2
  wide = flags
  allocate (none(0), whole(-1:n - 2))
  whole = 1

  call ds_begin(out, 7)
  call ds_put(out, "whole", particles, ierr)
  call expect("put each component")
  call ds_put_grid(out, "T", field, global=[1, 2, 3], ierr=ierr)
  call expect("an integer for each")
  call ds_put_array(out, "text", "literal", ierr)
  if (ierr /= DS_OK) call expect("with ds_put_attr") ! Later compilers can store it.
  call put_assumed_size(table)
  call ds_put(out, "cancelled", tiny)
  call ds_put(out, "longer", table, ierr)
  call expect("has 10 records")
  call ds_cancel(out)

  call ds_begin(out, 2_int64**33)
  call ds_put(out, "x", table(1:3, 1:n), copy=.false.)
  call ds_put(out, "row", table(4, ::2), copy=.false.)
  call ds_put(out, "gaps", table(::2, 1:n), copy=.false.)
  call ds_put(out, "backwards", table(1, n:1:-1), copy=.false.)
  call ds_put(out, "cube", cube, copy=.false.)
  ! None of these may move `particles`, and each one's temporary may take the place of the last.
  call ds_put(out, "y", particles%x(2), copy=.false.)
  call ds_put(out, "z", particles%x(3), copy=.false.)
  call ds_put_array(out, "xs", particles%x(1), copy=.false.)
  if (rank == 0) call ds_put_grid(out, "ys", particles%x(2), copy=.false.)
  call ds_put_attr(out, "zs", particles%x(3))
  call ds_put(out, "tag", particles%tag, copy=.false.)
  call ds_put(out, "allocated", whole, copy=.false.)
  call ds_put(out, "picked", (table(2, [5, 4, 3, 2, 1])))
  call ds_put(out, "wide", wide, copy=.false.)
  call ds_put(out, "tiny", tiny, copy=.false.)
  call ds_put(out, padded, long, copy=.false.)
  call ds_put(out, "wave", waves(:, 1), copy=.false.)
  call ds_put(out, "flags", flags, copy=.false.)
  call ds_put(out, "twice", 2 * table(2, 1:n))
  call ds_put(out, "thrice", 3 * table(2, 1:n))
  call ds_put(out, "early", table(1, 1:n))
  call put_passed_on("passed", table(3, n + 1:))
  call ds_put_array(out, "list", table(1, 1:2 + rank), copy=.false.)
  call ds_put_array(out, "none", none, copy=.false.)
  call ds_put_grid(out, "T", field, global=[3, 4], offset=[0, 2 * rank], ghosts=1, copy=.false.)
  call ds_put_grid(out, "inner", field(1:3, 1:2), [3_int64, 4_int64], [0, 2 * rank])
  if (rank == 0) call ds_put_grid(out, "spectrum", waves, copy=.false.)
  call ds_put_attr(out, "time", 1.5d0)
  call ds_put_attr(out, "corner", table(1, 1:3))
  call ds_put_attr(out, "title", padded)
  call ds_put_attr(out, "units", "metal")
  ! What is read in place shows these, and a copy would not.
  table(1, 1) = -1
  table(4, 1) = -4
  table(3, n + 1) = -3
  whole(-1) = -5
  tiny(1) = 9
  field(1, 1) = -6
  call ds_end(out)

  call ds_flush(out)
  call ds_get_param(out, "box", "hi", hi)
  particles = particles(1:3)
  call ds_get_param(out, "box", "hi", particles%x(2))
  if (any(abs(particles%x(2) - hi) > 0) .or. any(particles%tag /= [1, 2, 3])) error stop "moved"
  call ds_get_event(out, "never", times)
  if (any(abs(hi - 0.5d0) > 0) .or. times /= 0) error stop "steering"
  call ds_compute_begin(tap)
  call ds_compute_end(tap)
  call ds_iteration(tap)
  call ds_signal(tap, "done")
  call ds_finalize(tap)
  call MPI_Finalize(ierr)

contains

  subroutine expect(words)
    character(*), intent(in) :: words
    if (ierr == DS_OK .or. index(ds_last_error(), words) == 0) error stop words
  end subroutine

  subroutine put_passed_on(name, values)
    character(*), intent(in) :: name
    real(real64), intent(in) :: values(:)
    call ds_put(out, name, values, copy=.false.)
  end subroutine

  subroutine put_assumed_size(values)
    real(real64), intent(in) :: values(4, *)
    call ds_put(out, "unsized", values, ierr)
    call expect("assumed size")
  end subroutine

end program
