// A time loop with a copy, a fill, a temporary, a clock and prints between its nests.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <iostream>
#include <vector>

int main(int count, char **) {
  int n = 19999 + count;
  std::vector<double> u(n), v(n);
  unsigned state = 1;
  for (auto &value : u) value = (state = state * 1664525 + 1013904223) >> 28;
  auto start = std::chrono::steady_clock::now();
  for (int step = 0; step < 20; ++step) {
    std::fill(v.begin(), v.end(), 0.0);
    for (int i = 1; i < n - 1; ++i) v[i] += (u[i - 1] + u[i + 1]) / 2;
    std::copy(v.begin(), v.end(), u.begin());
    if (step % 2) std::cout << "step " << step << ' ' << u[9] << std::endl;
    std::fprintf(stdout, "%d\n", std::chrono::steady_clock::now() >= start);
  }
  std::cout << u[n / 2] << '\n';
}
