// Sparse matrices from .smtx and Matrix Market files. The content tells which it is.
#pragma once

#include <algorithm>
#include <cctype>
#include <climits>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <sstream>
#include <stdexcept>
#include <string>
#include <vector>

namespace kernelsweep {

// Compressed sparse rows, 0-based.
struct Matrix {
  int rows = 0, cols = 0;
  std::vector<int> offsets, columns;
  // Empty where the file holds only a pattern.
  std::vector<double> values;

  int nnz() const { return static_cast<int>(columns.size()); }
};

class MatrixReader {
 public:
  explicit MatrixReader(const std::string& path) : path_(path) {
    std::ifstream file(path, std::ios::binary);
    if (!file) fail("cannot be read");
    std::ostringstream content;
    content << file.rdbuf();
    text_ = content.str();
    reject_archives();
    at_ = text_.c_str() + (text_.rfind("\xef\xbb\xbf", 0) == 0 ? 3 : 0);
  }

  Matrix read() {
    at_ += strspn(at_, " \t\r\n");
    Matrix matrix = *at_ == '%' ? matrix_market() : smtx();
    skip_separators();
    if (at_ != text_.c_str() + text_.size()) fail("has more entries than its header says");
    return matrix;
  }

 private:
  struct Entry {
    int row, column;
    double value;
  };

  void reject_archives() const {
    const char* const signatures[][2] = {{"\x1f\x8b", "gunzip"},
                                         {"BZh", "bunzip2"},
                                         {"\3757zXZ", "unxz"},
                                         {"\x28\xb5\x2f\xfd", "unzstd"},
                                         {"PK\3\4", "unzip"}};
    for (const auto& each : signatures)
      if (text_.rfind(each[0], 0) == 0) fail(std::string("is compressed. Unpack it first, with ") + each[1]);
    if (text_.size() > 262 && text_.compare(257, 5, "ustar") == 0 && text_.find('\0') < 257)
      fail("is an archive. Unpack it first, with tar -xf");
  }

  // Three lines: "rows, cols, nnz", the row offsets, the column indices.
  Matrix smtx() {
    Matrix matrix;
    matrix.rows = integer(0, INT_MAX - 1, "a row count");
    matrix.cols = integer(0, INT_MAX, "a column count");
    const int nnz = integer(0, INT_MAX, "an entry count");
    matrix.offsets.push_back(integer(0, 0, "a first offset of 0"));
    for (int row = 0; row < matrix.rows; ++row)
      matrix.offsets.push_back(integer(matrix.offsets.back(), nnz, "a rising row offset"));
    if (matrix.offsets.back() != nnz) fail("has a last row offset that is not its entry count");
    for (int i = 0; i < nnz; ++i) matrix.columns.push_back(integer(0, matrix.cols - 1, "a column index"));
    return matrix;
  }

  Matrix matrix_market() {
    std::string banner(at_, strcspn(at_, "\r\n")), tag, object, layout, field, symmetry;
    for (char& character : banner) character = static_cast<char>(tolower(static_cast<unsigned char>(character)));
    std::istringstream(banner) >> tag >> object >> layout >> field >> symmetry;
    const bool pattern = field == "pattern", skew = symmetry == "skew-symmetric";
    const bool mirrored = skew || symmetry == "symmetric";
    if (object != "matrix" || layout != "coordinate" || !(mirrored || symmetry == "general") ||
        !(pattern || field == "real" || field == "double" || field == "integer"))
      fail("is not a real, integer or pattern matrix in coordinate form: " + banner);

    Matrix matrix;
    matrix.rows = integer(0, INT_MAX - 1, "a row count");
    matrix.cols = integer(0, INT_MAX, "a column count");
    if (mirrored && matrix.rows != matrix.cols) fail("is symmetric but not square");
    std::vector<Entry> entries;
    for (int left = integer(0, INT_MAX / 2, "an entry count"); left > 0; --left) {
      const int row = integer(1, matrix.rows, "a row index") - 1;
      const int column = integer(1, matrix.cols, "a column index") - 1;
      const double value = pattern ? 1 : real();
      if (pattern && !strchr("%\r\n", at_[strspn(at_, " ,\t")]))
        fail("has values, though its banner says pattern. Correct the banner");
      entries.push_back({row, column, value});
      if (mirrored && row != column) entries.push_back({column, row, skew ? -value : value});
    }
    compress(entries, !pattern, matrix);
    return matrix;
  }

  // Entries at the same place add up.
  static void compress(std::vector<Entry>& entries, bool with_values, Matrix& matrix) {
    std::stable_sort(entries.begin(), entries.end(), [](const Entry& a, const Entry& b) {
      return a.row != b.row ? a.row < b.row : a.column < b.column;
    });
    matrix.offsets.assign(matrix.rows + 1, 0);
    for (const Entry& entry : entries) {
      if (!matrix.offsets[entry.row + 1] || matrix.columns.back() != entry.column) {
        ++matrix.offsets[entry.row + 1];
        matrix.columns.push_back(entry.column);
        if (with_values) matrix.values.push_back(0);
      }
      if (with_values) matrix.values.back() += entry.value;
    }
    for (int row = 0; row < matrix.rows; ++row) matrix.offsets[row + 1] += matrix.offsets[row];
  }

  void skip_separators() {
    while (*(at_ += strspn(at_, " ,\t\r\n")) == '%') at_ += strcspn(at_, "\r\n");
  }

  int integer(long lowest, long highest, const char* what) {
    skip_separators();
    char* end;
    const long value = strtol(at_, &end, 10);
    if (end == at_ || !strchr(" ,\t\r\n", *end) || value < lowest || value > highest) fail_expecting(what);
    at_ = end;
    return static_cast<int>(value);
  }

  double real() {
    at_ += strspn(at_, " \t");
    char* end;
    const double value = strtod(at_, &end);
    if (end == at_ || strchr("\r\n", *at_) || !strchr(" \t\r\n", *end)) fail_expecting("a value");
    at_ = end;
    return value;
  }

  [[noreturn]] void fail_expecting(const char* what) const {
    const std::string found(at_, std::min<size_t>(20, strcspn(at_, " \t\r\n")));
    const std::string line = std::to_string(1 + std::count(text_.c_str(), at_, '\n'));
    fail("has " + (found.empty() ? "nothing" : "'" + found + "'") + " on line " + line + " where " + what +
         " should be. Expected .smtx or Matrix Market, as UTF-8 text");
  }

  [[noreturn]] void fail(const std::string& problem) const { throw std::runtime_error(path_ + " " + problem); }

  std::string path_, text_;
  const char* at_;
};

inline Matrix load_matrix(const std::string& path) { return MatrixReader(path).read(); }

}  // namespace kernelsweep
