#include "harness/worker/program/fence.h"

#include "harness/worker/program/platform.h"

namespace quantgate::adapter {

FencedTensor::FencedTensor(ggml_backend_buffer_type_t home, ggml_tensor* tensor) {
    const size_t page = platform::page_size();
    const size_t size = GGML_PAD(ggml_backend_buft_get_alloc_size(home, tensor),
                                 ggml_backend_buft_get_alignment(home));
    buffer_.reset(ggml_backend_buft_alloc_buffer(home, size + 2 * page));
    if (!buffer_) {
        fail("failed to allocate an operand");
    }
    char* end = static_cast<char*>(ggml_backend_buffer_get_base(buffer_.get())) + size + page;
    fence_ = {end - reinterpret_cast<uintptr_t>(end) % page, page};
    ggml_backend_tensor_alloc(buffer_.get(), tensor, fence_.data() - size);
    if (!platform::set_accessible(fence_, false)) {
        fail("cannot allocate a protected page");
    }
}

FencedTensor::~FencedTensor() {
    platform::set_accessible(fence_, true);
}

}  // namespace quantgate::adapter
