#pragma once

// All that the worker needs of its operating system.

#include "harness/worker/protocol.h"

namespace quantgate::platform {

/// Keeps standard input and output for the protocol. What the build prints goes to standard error.
void take_streams();
bool read_all(char* bytes, size_t size);
bool write_all(const char* bytes, size_t size);

/// Empty if the file cannot be mapped.
std::span<char> map_shared_file(const std::string& path, size_t size);

/// Zeroed memory that forked children share.
void* map_shared_memory(size_t size);

size_t page_size();

/// Of whole pages. False if it cannot be done.
bool set_accessible(std::span<char> pages, bool accessible);

/// Makes malloc hand out memory filled with `byte`, but for blocks that it keeps at hand.
void fill_new_memory(uint8_t byte);

/// Makes the build's libraries call `replacement` for that function of another library. Where the
/// worker's own definition already hides it, this does nothing.
void redirect(const char* name, void* replacement);

bool can_fork();

/// For a forked child, where the system can do that.
void end_with_parent();

/// Returns nothing in the child, and in the parent how the child ended.
std::optional<protocol::Ending> fork_and_wait();

/// Ends the process as the child ended.
[[noreturn]] void end_like(const protocol::Ending& ending);

/// Ends the process after so many seconds; 0 calls that off.
void set_deadline(unsigned seconds);

/// Returns its argument. Work on one thread keeps to the driver's cores. Several threads get all,
/// as a race shows only where they run at once.
int make_room_for(int threads);

/// Keeps this thread on the first core that it may use, for the rest of the session.
void stay_on_one_core();

std::vector<std::string> environment();

/// `commit` is the string in one of them, or null.
std::vector<protocol::LoadedFile> loaded_files(const char* commit, bool unix_paths);

/// A function of the loaded libraries that the worker's own does not hide, or null.
void* find_function(const char* name);

/// Calls an `int ()` function of a library that is not loaded. 0 if there is none.
int call_in_library(const std::string& library, const char* name);

/// Gives back the memory of this process's read-only mappings of the file. They stay valid.
void release_mappings(const std::string& path);

}  // namespace quantgate::platform
