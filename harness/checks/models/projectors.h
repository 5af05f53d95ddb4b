#pragma once

// Vision projectors.

#include "harness/checks/models/likeness.h"

namespace quantgate {

/// What a projector runs with.
struct Vision {
    InputFile library;
    InputFile text_model;
};

/// For each test image, up to so many, its tokens' embeddings.
protocol::EncodeImages::Reply see(const fs::path& projector, const Vision& vision, size_t images,
                                  Workspace& space);

struct ProjectorJob {
    using Answer = Result;
    ModelFile file;
    Vision vision;
};

Result perform(const ProjectorJob& job, Workspace& space);

}  // namespace quantgate
