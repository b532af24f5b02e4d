// Calls a compiled function on the contents of vectors.

#include <iostream>
#include <vector>

#include "exact_kernels.h"

int main() {
  const std::vector<float> points = {0, 0, 9, 9, 4, 1};
  const std::vector<float> sites = {1, 1, 6, 5};
  std::vector<float> distances(3);

  nearest_plain(points.data(), 3, sites.data(), 2, distances.data(), 3);

  for (float distance : distances)
    std::cout << distance << '\n';
  return distances == std::vector<float>{2, 25, 9} ? 0 : 1;
}
