! Particles on springs, written from array sections and a member of a derived type.
program springs
  use mpi_f08
  use dataservices
  implicit none

  type :: particle
    integer :: id
    real(8) :: mass
  end type

  integer, parameter :: n = 1000
  type(particle), asynchronous :: particles(n)
  real(8), asynchronous :: phase(6, n) ! position, then velocity
  real(8), parameter :: dt = 0.125d0
  type(ds_tap) :: tap
  type(ds_stream) :: atoms
  integer :: rank, step, i

  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  call ds_init_mpi(MPI_COMM_WORLD, tap)
  call ds_open(tap, "atoms", atoms)

  do i = 1, n
    particles(i) = particle(rank * n + i, 1 + mod(i, 2))
    phase(:, i) = [real(i, 8) / n, 0.25d0, 0d0, 0d0, 0d0, 0.5d0]
  end do

  do step = 1, 10
    do i = 1, n
      phase(4:6, i) = phase(4:6, i) - dt * phase(1:3, i) / particles(i)%mass
      phase(1:3, i) = phase(1:3, i) + dt * phase(4:6, i)
    end do
    call ds_begin(atoms, step)
    call ds_put(atoms, "id", particles%id)
    call ds_put(atoms, "x", phase(1:3, :), copy=.false.)
    call ds_put(atoms, "v", phase(4:6, :), copy=.false.)
    call ds_put_attr(atoms, "time", step * dt)
    call ds_end(atoms)
  end do

  call ds_finalize(tap)
  call MPI_Finalize()
end program
