// The baseline: cusparseSpMM with CSR_ALG2, which NVIDIA recommends for row-major operands.
// Descriptors, workspace and preprocessing are set-up, and are not measured.
#include <cusparse.h>

#include "spmm.hpp"

static void require(cusparseStatus_t status) {
  if (status != CUSPARSE_STATUS_SUCCESS)
    throw std::runtime_error(std::string("cuSPARSE: ") + cusparseGetErrorString(status));
}

static void measure(kernelsweep::Cell& cell) {
  static cusparseHandle_t handle = nullptr;
  if (!handle) require(cusparseCreate(&handle));
  const Spmm p = set_up_spmm(cell);

  cusparseConstSpMatDescr_t a;
  cusparseConstDnMatDescr_t b;
  cusparseDnMatDescr_t c;
  require(cusparseCreateConstCsr(&a, p.rows, p.cols, p.nnz, p.offsets, p.columns, p.values, CUSPARSE_INDEX_32I,
                                 CUSPARSE_INDEX_32I, CUSPARSE_INDEX_BASE_ZERO, CUDA_R_32F));
  require(cusparseCreateConstDnMat(&b, p.cols, p.k, p.k, p.b, CUDA_R_32F, CUSPARSE_ORDER_ROW));
  require(cusparseCreateDnMat(&c, p.rows, p.k, p.k, p.c, CUDA_R_32F, CUSPARSE_ORDER_ROW));

  const float one = 1, zero = 0;
  auto call = [&](auto step, auto workspace) {
    require(step(handle, CUSPARSE_OPERATION_NON_TRANSPOSE, CUSPARSE_OPERATION_NON_TRANSPOSE, &one, a, b, &zero, c,
                 CUDA_R_32F, CUSPARSE_SPMM_CSR_ALG2, workspace));
  };
  size_t bytes = 0;
  call(cusparseSpMM_bufferSize, &bytes);
  void* workspace = kernelsweep::backend::allocate(bytes);
  call(cusparseSpMM_preprocess, workspace);

  cell.measure([&] { call(cusparseSpMM, workspace); });

  kernelsweep::backend::release(workspace);
  require(cusparseDestroySpMat(a));
  require(cusparseDestroyDnMat(b));
  require(cusparseDestroyDnMat(c));
}

int main(int argc, char** argv) { return kernelsweep::run(argc, argv, measure); }
