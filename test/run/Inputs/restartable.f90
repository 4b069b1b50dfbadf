! Takes two steps from its newest checkpoint. fortran.py says what it should store.
! With an argument, it checks the other calls on what four steps have left.
program restartable
  use, intrinsic :: iso_fortran_env
  use dataservices
  use dataservices_read
  use mpi_f08
  implicit none
  type :: particle
    integer :: spare = 77
    real(real64) :: mass
  end type
  type(particle), allocatable :: electrons(:)
  real(real64), allocatable :: phase(:, :), u(:, :, :, :)
  complex, allocatable :: wave(:)
  integer(int16), allocatable :: counts(:)
  integer :: table(2, 3), rank, ranks, first, n, first_ion, ions, z0, nz, last, status
  real(real64) :: time
  type(ds_reader) :: reader
  type(ds_step) :: step
  type(ds_step_info) :: info

  if (command_argument_count() > 0) call inspect()
  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks)
  call ds_share(7, rank, ranks, first, n)
  call ds_share(3, rank, ranks, first_ion, ions)
  call ds_share(4_int64, rank, ranks, z0, nz)
  allocate (electrons(n), phase(6, n), wave(ions), counts(ions), u(3, 5, 2, 0:nz + 1))
  phase = -1
  u = -1

  call ds_read_open("all", reader)
  call ds_read_newest_mpi(MPI_COMM_WORLD, reader, step, status)
  if (status == DS_ERR_NOT_FOUND) then
    call start()
  else
    call expect(status == DS_OK, ds_read_last_error())
    call resume()
  end if
  call ds_read_close(reader)
  print '(a, i0)', "from step ", last
  call advance()
  call MPI_Finalize()

contains

  subroutine expect(holds, what)
    logical, intent(in) :: holds
    character(*), intent(in) :: what
    if (holds) return
    print *, "failed: ", what, " ", ds_read_last_error()
    error stop 3
  end subroutine

  subroutine start()
    integer :: c, i, j, k
    last = 0
    time = 0
    table = reshape([(i, i=1, 6)], [2, 3])
    do i = 1, n
      phase(1:3, i) = [1, 10, 100]*(first + i)
      electrons(i)%mass = 2*(first + i)
    end do
    wave = [(cmplx(i, -i), i=first_ion + 1, first_ion + ions)]
    counts = [(int(merge(-9, i, i == 2), int16), i=first_ion + 1, first_ion + ions)]
    do concurrent(c=1:3, i=1:5, j=1:2, k=1:nz)
      u(c, i, j, k) = 1000*(z0 + k) + 100*j + 10*i + c
    end do
  end subroutine

  subroutine resume()
    character(8) :: units
    call ds_describe(step, info)
    last = int(info%number)
    call ds_get(step, "electrons/x", phase(1:3, :), first)
    call ds_get(step, "electrons/mass", electrons%mass, first)
    call ds_get(step, "ions/wave", wave, first_ion)
    call ds_get(step, "ions/count  ", counts, first_ion)
    call ds_get(step, "table", table)
    call ds_get_grid(step, "u", u, [3, 5, 2, 4], [0, 0, 0, z0], ghosts=[0, 0, 0, 1])
    call ds_get_attr(step, "time", time)
    units = "xxxxxxxx"
    call ds_get_attr(step, "u/units", units)
    call ds_read_release(step)
    call expect(units == "m/s", "text")
    call expect(all(phase(4:, :) == -1) .and. all(electrons%spare == 77), "what lies between")
    call expect(all(u(:, :, :, [0, nz + 1]) == -1), "ghosts")
  end subroutine

  subroutine advance()
    type(ds_tap) :: tap
    type(ds_stream) :: atoms
    integer :: now
    call ds_init_mpi(MPI_COMM_WORLD, tap)
    call ds_open(tap, "atoms", atoms)
    do now = last + 1, last + 2
      time = time + 0.25
      phase(1:3, :) = phase(1:3, :) + 0.5
      electrons%mass = electrons%mass + 1
      wave = wave + 1
      where (counts /= -9) counts = counts + 1_int16
      u = u + 1
      table = table + 1
      call ds_begin(atoms, now)
      call ds_put(atoms, "electrons/x", phase(1:3, :))
      call ds_put(atoms, "electrons/mass", electrons%mass)
      call ds_put(atoms, "ions/wave", wave)
      call ds_put(atoms, "ions/count", counts)
      call ds_put_array(atoms, "table", table(:, :merge(3, 0, rank == 0)))
      call ds_put_grid(atoms, "u", u, [3, 5, 2, 4], [0, 0, 0, z0], ghosts=[0, 0, 0, 1])
      call ds_put_attr(atoms, "time", time)
      if (now == last + 1) then
        call ds_put_attr(atoms, "u/units", "m/s")
        call ds_put_attr(atoms, "ions/count/_FillValue", -9_int16)
        call ds_put_attr(atoms, "ions/count/scale_factor", 0.5_real64)
      end if
      call ds_end(atoms)
    end do
    call ds_finalize(tap)
  end subroutine

  subroutine inspect()
    integer(int64), allocatable :: numbers(:), offset(:), extent(:)
    integer(int64) :: wide(3)
    type(ds_field) :: field
    real(real64) :: twice(2, 5, 2, 4), masses(7)
    real :: narrow(7)
    call ds_read_open("all", reader, output="out")
    call ds_read_list(reader, numbers)
    call expect(all(numbers == [1, 2, 3, 4]), "list")
    call ds_read_next(reader, 4, step, ierr=status)
    call expect(status == DS_ERR_ENDED, "the end")
    call ds_read_next(reader, numbers(1), step, timeout_seconds=60.0)
    call ds_describe(step, info)
    call expect(info%number == 2 .and. info%ranks == 2 .and. info%records == 10, "info")
    call expect(info%complete .and. index(info%path, "step-00000002.h5") > 0, "path")
    call expect(size(info%fields) == 6 .and. info%fields(2)%name == "electrons/x", "fields")
    call expect(info%fields(2)%components == 3 .and. info%fields(3)%type == DS_I16, "types")
    call expect(info%attrs(size(info%attrs))%name == "u/units", "attributes")
    call ds_describe_field(step, "u", field)
    call expect(field%kind == DS_GRID .and. all(field%shape == [3, 5, 2, 4]), "shape")
    call ds_locate_patch(step, "u", 1, rank, offset, extent)
    call expect(rank == 1 .and. all([offset, extent] == [0, 0, 0, 2, 3, 5, 2, 2]), "patch")
    call ds_locate_rank(step, "electrons/x", 1, first, n)
    call expect(first + n == 7 .and. first > 0, "rank")
    call ds_get(step, "ions/count", wide)
    call expect(all(wide == [3, -9, 5]), "a wider type")
    call ds_get(step, "electrons/mass", masses(7:1:-1))
    call expect(all(masses == [16, 14, 12, 10, 8, 6, 4]), "backwards")
    call ds_get(step, "electrons/mass", masses(:6), ierr=status)
    call expect(index(ds_read_last_error(), "length of 7, but the array has 6") > 0, "too short")
    call ds_get(step, "electrons/mass", narrow, ierr=status)
    call expect(status == DS_ERR_ARGUMENT, "too narrow")
    call ds_read_release(step)
    call ds_read_close(reader)

    call ds_read_open("speed", reader)
    call ds_read_step(reader, 3, step)
    call ds_get_grid(step, "twice", twice)
    call expect(all(twice(:, 5, 1, 4) == 2*[4154, 4156]), "components")
    call ds_get(step, "nothing", masses)
    print *, "went on"
  end subroutine

end program
