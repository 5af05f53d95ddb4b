#pragma once

#include "ggml-cpp.h"
#include "harness/worker/program/adapter.h"

namespace quantgate::adapter {

/// Holds one tensor in host memory, as near before an unreadable page as its alignment allows. The
/// last tensor of a mapped file lies so.
class FencedTensor {
  public:
    FencedTensor(ggml_backend_buffer_type_t home, ggml_tensor* tensor);
    ~FencedTensor();
    FencedTensor(const FencedTensor&) = delete;
    FencedTensor& operator=(const FencedTensor&) = delete;

  private:
    ggml_backend_buffer_ptr buffer_;
    std::span<char> fence_;
};

}  // namespace quantgate::adapter
