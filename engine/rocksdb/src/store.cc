#include "store.h"

#include <array>
#include <charconv>
#include <cstdio>
#include <cstring>
#include <span>

namespace barelog {
namespace {

// A killed owner's lock lasts until the kernel has ended its last write.
constexpr uint64_t kLockTimeoutUs = 1'000'000;

IOStatus ReadKey(const std::string& path, barelog_options& options) {
  const std::unique_ptr<FILE, int (*)(FILE*)> file(std::fopen(path.c_str(), "re"), std::fclose);
  if (!file) {
    return FromErrno("opening the key file", path);
  }
  // Without a buffer, the key has no copy that we could not wipe.
  std::setbuf(file.get(), nullptr);
  std::array<char, 2 * sizeof options.key + 3> text{};
  std::string_view digits(text.data(), std::fread(text.data(), 1, text.size(), file.get()));
  digits = digits.substr(0, digits.find_last_not_of("\r\n") + 1);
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
  return IOStatus::OK();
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
