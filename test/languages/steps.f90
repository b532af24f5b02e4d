! A time loop with a whole array's assignment, a test and prints between its nests.
program steps
  implicit none
  real(8), allocatable :: u(:,:), v(:,:)
  real(8) :: e
  integer :: n, t
  n = 60 + command_argument_count()
  allocate(u(n,n), v(n,n))
  u = 0; u(1,:) = 1; v = u
  do t = 1, 30
    v(2:n-1,2:n-1) = 0.25d0*(u(1:n-2,2:n-1)+u(3:n,2:n-1)+u(2:n-1,1:n-2)+u(2:n-1,3:n))
    e = maxval(abs(v-u))
    u = v
    if (mod(t,5)==0) print *, t, real(e)
    if (mod(t,7)==0) write(*,'(a,i4,f12.6)') 'step', t, u(3,3)
  end do
  print *, real(sum(u))
end
