// Loops as people write them in C++. Each function called on_… must run on the device.
#include <algorithm>
#include <array>
#include <cmath>
#include <complex>
#include <cstdio>
#include <numeric>
#include <span>
#include <stdexcept>
#include <vector>

#define APART __attribute__((noinline))
using Vector = std::vector<double>;

struct Matrix {
  std::size_t rows, columns;
  Vector data;
  Matrix(std::size_t rows, std::size_t columns) : rows(rows), columns(columns), data(rows * columns) {}
  double &operator()(std::size_t i, std::size_t j) { return data[i * columns + j]; }
  double operator()(std::size_t i, std::size_t j) const { return data[i * columns + j]; }
};

APART void on_vectors(double a, const Vector &x, Vector &y) {
  for (std::size_t i = 0; i < x.size(); ++i) y[i] += a * x[i];
}

APART void on_range(Vector &x) {
  for (auto &value : x) value = std::max(value - 3, 0.0);
}

APART void on_transform(const Vector &x, Vector &y) {
  std::transform(x.begin(), x.end(), y.begin(), y.begin(), [](double a, double b) { return std::sqrt(a) + b; });
}

APART double on_inner_product(std::span<const double> x, std::span<const double> y) {
  return std::inner_product(x.begin(), x.end(), y.begin(), 0.0);
}

APART Matrix on_product(const Matrix &a, const Matrix &b) {
  Matrix c(a.rows, b.columns);
  for (std::size_t i = 0; i < a.rows; ++i)
    for (std::size_t k = 0; k < a.columns; ++k)
      for (std::size_t j = 0; j < b.columns; ++j) c(i, j) += a(i, k) * b(k, j);
  return c;
}

template <typename T> APART void on_complex(const std::vector<std::complex<T>> &x, std::vector<std::complex<T>> &y) {
  int n = x.size();
  for (int k = 0; k < n; ++k) {
    std::complex<T> sum = 0;
    for (int j = 0; j < n; ++j) sum += x[j] * std::conj(x[k]);
    y[k] = sum;
  }
}

APART void on_polar(const Vector &x, std::vector<std::complex<double>> &y) {
  for (std::size_t k = 0; k < y.size(); ++k) y[k] = std::polar(1.0, x[k]) * std::abs(y[k]) + std::norm(y[k]);
}

struct Particle { std::array<double, 3> position, velocity; };
APART void on_particles(std::vector<Particle> &all, double step) {
  for (auto &own : all)
    for (int d = 0; d < 3; ++d) own.position[d] += step * own.velocity[d];
}

APART void on_checked(const Vector &x, Vector &y, std::size_t n) {
  for (std::size_t i = 0; i < n; ++i) y.at(i) = x.at(i) + 1;
}

APART void on_nested_vectors(const std::vector<Vector> &a, const Vector &x, Vector &y) {
  for (std::size_t i = 0; i < a.size(); ++i)
    for (std::size_t j = 0; j < x.size(); ++j) y[i] += a[i][j] * x[j];
}

// The handler must see what the kernels have written.
APART void on_the_way_out(Vector &x, int rounds) {
  for (int round = 0;; ++round) {
    for (auto &value : x) value += round;
    if (round == rounds) throw std::runtime_error("enough");
  }
}

APART void show(const double *x, std::size_t n) {
  double sum = 0;
  for (volatile std::size_t i = 0; i < n; i = i + 1) sum += x[i] * (i % 5 + 1);
  std::printf("%.9e\n", sum);
}
void show(const Vector &x) { show(x.data(), x.size()); }

int main(int count, char **) {
  std::size_t n = 30 + count;
  // The rows come first, while the heap has no holes, so that they are equally far apart.
  std::vector<Vector> rows;
  rows.reserve(n);
  while (rows.size() < n) rows.emplace_back().reserve(n * n);
  for (auto &row : rows) row.resize(n * n, 2);
  Matrix a(n, n);
  Vector &x = a.data, y(n * n);
  for (std::size_t i = 0; i < x.size(); ++i) x[i] = i * 7 % 13;
  on_vectors(2, x, y), show(y);
  on_range(y), show(y);
  on_transform(x, y), show(y);
  std::printf("%.9e\n", on_inner_product(x, y));
  show(on_product(a, a).data);
  std::vector<std::complex<double>> z(n, {1, 2}), w(n);
  std::vector<std::complex<float>> narrow(n, {3, 1}), result(n);
  z[3] = 4, narrow[2] = 5;
  on_complex(z, w), show((double *)w.data(), 2 * n);
  on_complex(narrow, result), std::printf("%.6e\n", result[2].imag());
  on_polar(x, w), show((double *)w.data(), 2 * n);
  std::vector<Particle> all(n, {{1, 2, 3}, {4, 5, 6}});
  on_particles(all, 0.5), show((double *)all.data(), 6 * n);
  on_checked(x, y, x.size()), show(y);
  rows[3][4] = 7;
  on_nested_vectors(rows, x, y), show(y);
  rows[2].swap(rows[3]);
  on_nested_vectors(rows, x, y), show(y);
  try {
    on_checked(y, x, x.size() + 1);
  } catch (std::out_of_range &) {
    show(x);
  }
  try {
    on_the_way_out(x, 2 + count);
  } catch (std::runtime_error &) {
    show(x);
  }
}
