#include <mach-o/dyld.h>
#include <mach-o/loader.h>
#include <mach-o/nlist.h>
#include <mach/mach.h>

#include <cstring>

#include "harness/worker/program/platform.h"

namespace quantgate::platform {
namespace {

/// A program or a library, as dyld has loaded it.
struct LoadedImage {
    explicit LoadedImage(uint32_t number)
        : path(_dyld_get_image_name(number)), slide(_dyld_get_image_vmaddr_slide(number)) {
        const auto* header =
            reinterpret_cast<const mach_header_64*>(_dyld_get_image_header(number));
        const auto* next = reinterpret_cast<const char*>(header + 1);
        for (uint32_t i = 0; i < header->ncmds; ++i) {
            const auto* command = reinterpret_cast<const load_command*>(next);
            if (command->cmd == LC_SEGMENT_64) {
                segments.push_back(reinterpret_cast<const segment_command_64*>(next));
            } else if (command->cmd == LC_SYMTAB) {
                symbols = reinterpret_cast<const symtab_command*>(next);
            } else if (command->cmd == LC_DYSYMTAB) {
                imports = reinterpret_cast<const dysymtab_command*>(next);
            }
            next += command->cmdsize;
        }
    }

    /// Those are no files, and lie in dyld's own cache.
    [[nodiscard]] bool is_the_systems() const {
        return path.starts_with("/usr/lib/") || path.starts_with("/System/");
    }

    /// By its place in the file.
    template <typename T> [[nodiscard]] const T* at(uint64_t offset) const {
        for (const segment_command_64* segment : segments) {
            if (offset - segment->fileoff < segment->filesize) {
                return reinterpret_cast<const T*>(slide + segment->vmaddr + offset -
                                                  segment->fileoff);
            }
        }
        return nullptr;
    }

    std::string path;
    intptr_t slide;
    std::vector<const segment_command_64*> segments;
    const symtab_command* symbols = nullptr;
    const dysymtab_command* imports = nullptr;
};

/// A library calls another's function through a pointer, whose name is in its indirect symbols.
void redirect_in(const LoadedImage& image, const section_64& section, const std::string& symbol,
                 void* replacement) {
    const uint32_t type = section.flags & SECTION_TYPE;
    if (type != S_LAZY_SYMBOL_POINTERS && type != S_NON_LAZY_SYMBOL_POINTERS) {
        return;
    }
    const uint32_t* numbers = image.at<uint32_t>(image.imports->indirectsymoff) + section.reserved1;
    auto* pointers = reinterpret_cast<void**>(image.slide + section.addr);
    for (size_t i = 0; i < section.size / sizeof(void*); ++i) {
        if (numbers[i] < image.symbols->nsyms &&
            symbol == image.at<char>(image.symbols->stroff) +
                          image.at<nlist_64>(image.symbols->symoff)[numbers[i]].n_un.n_strx &&
            vm_protect(mach_task_self(), reinterpret_cast<vm_address_t>(&pointers[i]),
                       sizeof(void*), 0,
                       VM_PROT_READ | VM_PROT_WRITE | VM_PROT_COPY) == KERN_SUCCESS) {
            pointers[i] = replacement;
        }
    }
}

}  // namespace

void fill_new_memory(uint8_t /*byte*/) {}

void redirect(const char* name, void* replacement) {
    for (uint32_t number = 1; number < _dyld_image_count(); ++number) {
        const LoadedImage image(number);
        if (image.is_the_systems() || image.symbols == nullptr || image.imports == nullptr) {
            continue;
        }
        for (const segment_command_64* segment : image.segments) {
            for (const section_64& section :
                 std::span(reinterpret_cast<const section_64*>(segment + 1), segment->nsects)) {
                redirect_in(image, section, std::string("_") + name, replacement);
            }
        }
    }
}

void end_with_parent() {}

int make_room_for(int threads) {
    return threads;
}

void stay_on_one_core() {}

std::vector<protocol::LoadedFile> loaded_files(const char* commit, bool /*unix_paths*/) {
    std::vector<protocol::LoadedFile> files;
    for (uint32_t number = 0; number < _dyld_image_count(); ++number) {
        const LoadedImage image(number);
        protocol::LoadedFile file{number == 0 ? "" : image.path};
        for (const segment_command_64* segment : image.segments) {
            const uint64_t place =
                reinterpret_cast<uint64_t>(commit) - image.slide - segment->vmaddr;
            if (commit != nullptr && place < segment->filesize) {
                file.commit_offset = segment->fileoff + place;
                file.commit_size = std::strlen(commit);
            }
        }
        files.insert(files.end(), image.is_the_systems() ? 0 : 1, file);
    }
    return files;
}

void release_mappings(const std::string& /*path*/) {}

}  // namespace quantgate::platform
