// barelog-rocksdb, which takes WALs out of a store and finds those that have lost their database.

#include <rocksdb/convenience.h>

#include <filesystem>
#include <iostream>
#include <string>
#include <vector>

#include "file_system.h"

namespace barelog {
namespace {

constexpr std::string_view kUsage = R"(Usage: barelog-rocksdb export URI FOLDER
       barelog-rocksdb orphans URI

export   Makes ordinary files of the WALs in FOLDER and below it, so that the database opens
         without the plug-in. No process may have the store open for writing.
orphans  Lists the partitions whose WAL is no longer in its folder, each with its last path.

URI is what --fs_uri takes, such as barelog:///var/lib/wal.barelog.
)";

IOStatus Export(const Wals& wals, const std::string& folder) {
  std::shared_ptr<Store> store;
  RETURN_IF_ERROR(wals.OpenStore(Store::Mode::kWrite, &store));
  std::vector<std::string> paths;
  std::error_code error;
  for (std::filesystem::recursive_directory_iterator entry(folder, error), end;
       !error && entry != end; entry.increment(error)) {
    paths.push_back(entry->path());
  }
  if (error) {
    return IOStatus::IOError("While listing " + Printable(folder), error.message());
  }
  for (const std::string& path : paths) {
    std::unique_ptr<Stub> stub;
    RETURN_IF_ERROR(Stub::Open(path, Stub::Access::kRead, &stub));
    if (stub) {
      RETURN_IF_ERROR(wals.Export(*stub));
      std::cout << Printable(path) << '\n';
    }
  }
  return IOStatus::OK();
}

IOStatus PrintOrphans(const Wals& wals) {
  std::shared_ptr<Store> store;
  std::vector<std::pair<std::string, std::string>> orphans;
  RETURN_IF_ERROR(wals.OpenStore(Store::Mode::kRead, &store));
  RETURN_IF_ERROR(Wal::ListOrphans(store, &orphans));
  for (const auto& [partition, path] : orphans) {
    std::cout << Printable(partition) << '\t' << Printable(path) << '\n';
  }
  return IOStatus::OK();
}

int Run(const std::vector<std::string>& arguments) {
  const bool exports = arguments.size() == 3 && arguments[0] == "export";
  if (!exports && !(arguments.size() == 2 && arguments[0] == "orphans")) {
    const bool asked = arguments.size() == 1 && (arguments[0] == "--help" || arguments[0] == "-h");
    (asked ? std::cout : std::cerr) << kUsage;
    return asked ? 0 : 2;
  }
  rocksdb::ConfigOptions config;
  config.ignore_unsupported_options = false;
  std::shared_ptr<rocksdb::FileSystem> any;
  rocksdb::Status status = rocksdb::FileSystem::CreateFromString(config, arguments[1], &any);
  const FileSystem* ours = any ? any->CheckedCast<FileSystem>() : nullptr;
  if (ours != nullptr) {
    status = exports ? Export(ours->wals(), arguments[2]) : PrintOrphans(ours->wals());
  } else if (!status.IsInvalidArgument()) {
    status = rocksdb::Status::InvalidArgument(arguments[1], "the URI must be barelog://DEVICE");
  }
  if (!status.ok()) {
    std::cerr << "barelog-rocksdb: " << Printable(status.ToString()) << '\n';
  }
  return status.ok() ? 0 : 1;
}

}  // namespace
}  // namespace barelog

int main(int count, char** arguments) { return barelog::Run({arguments + 1, arguments + count}); }
