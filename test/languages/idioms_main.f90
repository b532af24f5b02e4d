program idioms
  use loops
  implicit none
  real(8), allocatable :: u(:, :), v(:, :), w(:, :), x(:), y(:)
  complex(8), allocatable :: z(:), c(:)
  type(grid) :: g
  integer :: n, i
  n = 31 + command_argument_count()
  u = reshape([(real(mod(7 * i, 13), 8), i=1, n * n)], [n, n])
  v = u + 1
  w = u
  x = u(:, 2)
  y = u(3, :)
  call on_assumed_shape(u, v); call show(v)
  call on_assumed_shape(u(1:n:2, 3:), v(2:17, 3:)); call show(v)
  call on_explicit_shape(n - 3, n, n, u, x, y); print '(es20.10)', y(5)
  call on_sections(u, v, n); call show(v)
  call on_shift(v, n); call show(v)
  call on_where(u, v); call show(v)
  print '(3es20.10)', on_sum(v), on_maxval(v), on_dot_product(x, y)
  call on_sum_of_rows(v, x); print '(es20.10)', x(7)
  call on_matmul(u, v, w); call show(w)
  call on_transposed(u, x, y); print '(es20.10)', y(7)
  call on_concurrent(v, n); call show(v)
  g = grid(n, u, v)
  call on_components(g); call show(g%v)
  shared = u
  call on_module_variable(n); call show(shared)
  z = cmplx(x, y, 8)
  c = z + 1
  call on_complex(z, c); print '(2es20.10)', c(9)
contains
  subroutine show(a)
    real(8) :: a(:, :)
    print '(3es20.10)', sum(a), a(4, 5), a(n - 1, n)
  end subroutine
end program
