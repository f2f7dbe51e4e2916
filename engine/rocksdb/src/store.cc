#include "store.h"

#include <dirent.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <charconv>
#include <cstdio>
#include <cstring>
#include <filesystem>
#include <span>

namespace barelog {
namespace {

// A killed owner's lock lasts until the kernel has ended its last write.
constexpr uint64_t kLockTimeoutUs = 1'000'000;

constexpr size_t kLongestKeyFile = 256;
constexpr std::string_view kWhiteSpace = " \t\r\n";

// A power cut must not take a new key from a store that has it. A pipe cannot be synced, and a
// folder that cannot be opened is not one in which this user has just made the file.
IOStatus SyncKeyFile(const std::string& path, int file) {
  const auto syncs = [](int descriptor) {
    return fsync(descriptor) == 0 || errno == EINVAL || errno == EROFS;
  };
  std::error_code error;
  const std::unique_ptr<DIR, int (*)(DIR*)> folder(
      opendir(std::filesystem::canonical(path, error).parent_path().c_str()), closedir);
  if (!syncs(file) || (folder && !syncs(dirfd(folder.get())))) {
    return FromErrno("syncing the key file", path);
  }
  return IOStatus::OK();
}

IOStatus ReadKey(const std::string& path, barelog_options& options) {
  const std::unique_ptr<FILE, int (*)(FILE*)> file(std::fopen(path.c_str(), "re"), std::fclose);
  if (!file) {
    return FromErrno("opening the key file", path);
  }
  // Without a buffer, the key has no copy that we could not wipe.
  std::setbuf(file.get(), nullptr);
  std::array<char, kLongestKeyFile> text{};
  std::string_view digits(text.data(), std::fread(text.data(), 1, text.size(), file.get()));
  digits = digits.substr(0, digits.find_last_not_of(kWhiteSpace) + 1);
  digits.remove_prefix(std::min(digits.find_first_not_of(kWhiteSpace), digits.size()));
  bool is_key = digits.size() == 2 * sizeof options.key;
  for (size_t index = 0; is_key && index < sizeof options.key; ++index) {
    const char* pair = &digits[2 * index];
    is_key = std::from_chars(pair, pair + 2, options.key[index], 16).ptr == pair + 2;
  }
  explicit_bzero(text.data(), text.size());
  if (!is_key) {
    return IOStatus::IOError("barelog: " + Printable(path),
                             "a key file must hold 64 hexadecimal digits");
  }
  options.flags |= BARELOG_OPEN_ENCRYPTED;
  return SyncKeyFile(path, fileno(file.get()));
}

std::vector<std::string> NamesOf(const barelog_entries& entries) {
  std::vector<std::string> names;
  for (const barelog_entry& entry : std::span(entries.items, entries.count)) {
    names.emplace_back(entry.name, entry.name_length);
  }
  return names;
}

}  // namespace

IOStatus Store::Open(const std::string& device, const Options& options, Mode mode,
                     std::unique_ptr<Store>* result) {
  std::unique_ptr<Store> store(new Store(device, mode == Mode::kRead));
  barelog_options raw{};
  raw.size = sizeof raw;
  raw.flags = store->read_only_ ? BARELOG_OPEN_READ_ONLY : 0;
  raw.max_size = options.max_size;
  raw.wal_size = options.wal_size;
  raw.memory_budget = options.memory_budget;
  raw.lock_timeout_us = kLockTimeoutUs;
  IOStatus status;
  if (!options.key_file.empty()) {
    status = ReadKey(options.key_file, raw);
  }
  if (status.ok()) {
    const auto open =
        mode == Mode::kWriteOrCreate ? barelog_store_open_or_create : barelog_store_open;
    status = Check(open(device.c_str(), &raw, Out(store->handle_)), device);
  }
  explicit_bzero(raw.key, sizeof raw.key);
  // RocksDB takes PathNotFound for a WAL that is no longer needed.
  if (status.IsPathNotFound()) {
    return IOStatus::IOError(status.getState());
  }
  RETURN_IF_ERROR(status);
  *result = std::move(store);
  return IOStatus::OK();
}

IOStatus Store::ListPartitions(std::vector<std::string>* names) const {
  Handle<barelog_entries> entries;
  RETURN_IF_ERROR(Check(barelog_store_partitions(handle(), Out(entries)), device_));
  *names = NamesOf(*entries);
  return IOStatus::OK();
}

IOStatus Store::Grow(uint64_t max_size) const {
  Handle<barelog_token> token;
  RETURN_IF_ERROR(Check(barelog_store_grow(handle(), max_size, Out(token)), device_));
  return Check(barelog_token_wait(token.get(), BARELOG_FOREVER), device_);
}

std::vector<std::string> Store::TakeNotes() {
  Handle<barelog_entries> notes;
  std::call_once(notes_taken_, [&] { barelog_store_notes(handle(), Out(notes)); });
  return notes ? NamesOf(*notes) : std::vector<std::string>();
}

}  // namespace barelog
