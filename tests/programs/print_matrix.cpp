// Prints a matrix file as the harness loads it: print_matrix FILE
#include <iostream>
#include <kernelsweep.hpp>

template <class T>
static void print(const std::vector<T>& values) {
  std::cout << " |";
  for (T value : values) std::cout << ' ' << value;
}

int main(int, char** argv) try {
  const kernelsweep::Matrix matrix = kernelsweep::load_matrix(argv[1]);
  std::cout << matrix.rows << 'x' << matrix.cols;
  print(matrix.offsets);
  print(matrix.columns);
  print(matrix.values);
} catch (const std::exception& error) {
  std::cerr << error.what();
  return 1;
}
