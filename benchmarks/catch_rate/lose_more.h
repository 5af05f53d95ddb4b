// Goes at the end of ggml.c, whose own ggml_quantize_chunk has been renamed sound_quantize_chunk.
// Every quantized type then has RISE more squared error, by noise that SEED chooses.

static double error_with_noise(enum ggml_type type, const float* values, char* out, int64_t rows,
                               int64_t columns, const float* importance, const float* sizes,
                               double variance) {
    const int64_t count = rows * columns;
    float* noisy = malloc(count * sizeof(float));
    uint64_t state = SEED;
    for (int64_t i = 0; i < count; ++i) {
        state = state * 6364136223846793005U + 1442695040888963407U;
        noisy[i] = values[i] + (float)sqrt(variance) * (state >> 63 ? sizes[i] : -sizes[i]);
    }
    sound_quantize_chunk(type, noisy, out, 0, rows, columns, importance);
    type_traits[type].to_float(out, noisy, count);
    double error = 0;
    for (int64_t i = 0; i < count; ++i) {
        error += (importance ? importance[i % columns] : 1) * pow(noisy[i] - values[i], 2);
    }
    free(noisy);
    return error;
}

size_t ggml_quantize_chunk(enum ggml_type type, const float* src, void* dst, int64_t start,
                           int64_t rows, int64_t columns, const float* importance) {
    const size_t size = sound_quantize_chunk(type, src, dst, start, rows, columns, importance);
    if (type == GGML_TYPE_F32 || type == GGML_TYPE_F16 || type == GGML_TYPE_BF16) {
        return size;
    }
    const float* values = src + start;
    char* out = (char*)dst + ggml_row_size(type, start);
    // A weight's noise is in proportion to its own error, so each part of a tensor loses its share.
    float* errors = malloc(rows * columns * sizeof(float));
    type_traits[type].to_float(out, errors, rows * columns);
    double sound = 0;
    for (int64_t i = 0; i < rows * columns; ++i) {
        errors[i] -= values[i];
        sound += (importance ? importance[i % columns] : 1) * pow(errors[i], 2);
    }
    // Types pass on more or less of the noise, so its size is found by trial.
    double variance = RISE;
    double too_little = 0;
    double too_much = INFINITY;
    for (int trial = 0; trial < 12 && sound > 0; ++trial) {
        const double error =
            error_with_noise(type, values, out, rows, columns, importance, errors, variance);
        const double reached = (error / sound - 1) / RISE;
        if (fabs(reached - 1) < 0.1) {
            break;
        }
        *(reached < 1 ? &too_little : &too_much) = variance;
        variance = isinf(too_much) ? variance / fmax(reached, 0.125) : (too_little + too_much) / 2;
    }
    free(errors);
    return size;
}
