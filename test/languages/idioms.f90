! Loops as people write them in Fortran. Each procedure called on_… must run on the device.
module loops
  implicit none
  type grid
    integer :: n
    real(8), allocatable :: u(:, :), v(:, :)
  end type
  real(8), allocatable :: shared(:, :)
contains
  subroutine on_assumed_shape(u, v)
    real(8), intent(in) :: u(:, :)
    real(8), intent(inout) :: v(:, :)
    integer :: i, j
    do j = 2, size(u, 2) - 1
      do i = 2, size(u, 1) - 1
        v(i, j) = u(i - 1, j) + u(i + 1, j) + u(i, j - 1) + u(i, j + 1)
      end do
    end do
  end subroutine

  subroutine on_explicit_shape(n, m, lda, a, x, y)
    integer :: n, m, lda, i, j
    real(8) :: a(lda, *), x(m), y(n)
    do j = 1, m
      do i = 1, n
        y(i) = y(i) + a(i, j) * x(j)
      end do
    end do
  end subroutine

  subroutine on_sections(u, v, n)
    integer :: n
    real(8) :: u(:, :), v(:, :)
    v(2:n - 1, 2:n - 1) = u(1:n - 2, 2:n - 1) - 2 * u(3:n, 2:n - 1)
  end subroutine

  subroutine on_shift(u, n)
    integer :: n
    real(8) :: u(n, n)
    u(2:n, :) = u(1:n - 1, :) + 1
  end subroutine

  subroutine on_where(u, v)
    real(8) :: u(:, :), v(:, :)
    where (u > 3) v = sqrt(u)
  end subroutine

  real(8) function on_sum(u)
    real(8) :: u(:, :)
    on_sum = sum(u)
  end function

  real(8) function on_maxval(u)
    real(8) :: u(:, :)
    on_maxval = maxval(u)
  end function

  real(8) function on_dot_product(x, y)
    real(8) :: x(:), y(:)
    on_dot_product = dot_product(x, y)
  end function

  subroutine on_sum_of_rows(u, x)
    real(8) :: u(:, :), x(:)
    x = sum(u, dim=2)
  end subroutine

  subroutine on_matmul(a, b, c)
    real(8) :: a(:, :), b(:, :), c(:, :)
    c = matmul(a, b)
  end subroutine

  subroutine on_transposed(a, x, y)
    real(8) :: a(:, :), x(:), y(:)
    y = matmul(transpose(a), x)
  end subroutine

  subroutine on_concurrent(u, n)
    integer :: n, i, j
    real(8) :: u(n, n)
    do concurrent(j=1:n, i=1:n)
      u(i, j) = u(i, j) + exp(-real(i + j, 8) / n)**2
    end do
  end subroutine

  subroutine on_components(g)
    type(grid) :: g
    integer :: i, j
    do j = 2, g%n
      do i = 2, g%n
        g%v(i, j) = g%u(i - 1, j) * g%u(i, j - 1)
      end do
    end do
  end subroutine

  subroutine on_module_variable(n)
    integer :: n, i, j
    do j = 1, n
      do i = 1, n, 2
        shared(i, j) = shared(i, j) + min(i, j)
      end do
    end do
  end subroutine

  subroutine on_complex(z, w)
    complex(8) :: z(:), w(:)
    w = z * w + conjg(z)
  end subroutine
end module
