! Puts arrays that only the stand-in GPU can read.
program gpu
  use, intrinsic :: iso_c_binding
  use dataservices
  implicit none
  interface
    subroutine start(flags) bind(C, name="cuInit")
      integer, value :: flags
    end subroutine
    subroutine retain(context, device) bind(C, name="cuDevicePrimaryCtxRetain")
      import
      type(c_ptr) :: context
      integer, value :: device
    end subroutine
    subroutine push(context) bind(C, name="cuCtxPushCurrent_v2")
      import
      type(c_ptr), value :: context
    end subroutine
    subroutine reserve(address, bytes) bind(C, name="cuMemAlloc_v2")
      import
      type(c_ptr) :: address
      integer(c_size_t), value :: bytes
    end subroutine
    subroutine upload(to, from, bytes, queue) bind(C, name="cuMemcpyHtoDAsync_v2")
      import
      type(c_ptr), value :: to
      real(c_double) :: from(*)
      integer(c_size_t), value :: bytes
      integer(c_intptr_t), value :: queue
    end subroutine
  end interface
  type(ds_tap) :: tap
  type(ds_stream) :: atoms
  type(c_ptr) :: context, address
  real(c_double), pointer :: x(:, :)
  integer :: i

  call start(0)
  call retain(context, 0)
  call push(context)
  call reserve(address, 2400_c_size_t)
  call upload(address, [(i / 512d0, i = 0, 299)], 2400_c_size_t, 0_c_intptr_t)
  call c_f_pointer(address, x, [3, 100])

  call ds_init(0, 1, tap)
  call ds_open(tap, "atoms", atoms)
  call ds_set_device_stream(atoms, 0_c_intptr_t)
  call ds_begin(atoms, 0)
  call ds_put(atoms, "x", x, copy=.false.)
  call ds_put(atoms, "copied", x)
  call ds_put(atoms, "backwards", x(2, 100:1:-1))
  call ds_end(atoms)
  call ds_finalize(tap)
end program
