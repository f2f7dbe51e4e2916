#include "file_system.h"

#include <barelog/rocksdb.h>
#include <rocksdb/convenience.h>
#include <rocksdb/options.h>
#include <rocksdb/utilities/object_registry.h>
#include <rocksdb/utilities/options_type.h>

#include <cstddef>
#include <filesystem>
#include <unordered_map>

#include "folder.h"

namespace barelog {
namespace {

constexpr std::string_view kScheme = "barelog://";

// OptimizeForLogWrite marks a WAL's options with this readahead size, which means nothing to a
// writer. FileOptions has a field for the kind of file, but an Env in between would drop that.
constexpr size_t kLogWriteMark = 0xba4e106;

const std::unordered_map<std::string, rocksdb::OptionTypeInfo>* OptionTypes() {
  using rocksdb::OptionType;
  static const auto* const types = new std::unordered_map<std::string, rocksdb::OptionTypeInfo>{
      {"max_size", {offsetof(Options, max_size), OptionType::kUInt64T}},
      {"wal_size", {offsetof(Options, wal_size), OptionType::kUInt64T}},
      {"memory_budget", {offsetof(Options, memory_budget), OptionType::kUInt64T}},
      {"key_file", {offsetof(Options, key_file), OptionType::kString}},
      {"lose_damaged_writes", {offsetof(Options, lose_damaged_writes), OptionType::kBoolean}},
  };
  return types;
}

// A database's lock, which also keeps the store open for writing.
struct Lock final : rocksdb::FileLock {
  rocksdb::FileLock* file = nullptr;
  std::shared_ptr<Store> store;
};

IOStatus RefuseStub(const std::string& path, const char* operation) {
  std::unique_ptr<Stub> stub;
  RETURN_IF_ERROR(Stub::Open(path, Stub::Access::kRead, &stub));
  if (!stub) {
    return IOStatus::OK();
  }
  return IOStatus::NotSupported("barelog: " + Printable(path),
                                std::string("a WAL in a store cannot be ") + operation);
}

[[gnu::constructor]] void Register() {
  using Pattern = rocksdb::ObjectLibrary::PatternEntry;
  rocksdb::ObjectLibrary::Default()->AddFactory<rocksdb::FileSystem>(
      Pattern(FileSystem::kClassName(), /*optional=*/false).AddSeparator("://", false),
      [](const std::string& uri, std::unique_ptr<rocksdb::FileSystem>* result, std::string*) {
        // With no device, the open of a database has the error. db_bench would crash on one here.
        *result = std::make_unique<FileSystem>(uri.substr(kScheme.size()));
        return result->get();
      });
}

}  // namespace

rocksdb::Status NewFileSystem(const std::string& device, const std::string& options,
                              std::shared_ptr<rocksdb::FileSystem>* result) {
  auto file_system = std::make_shared<FileSystem>(device);
  rocksdb::Status status = file_system->ConfigureFromString(rocksdb::ConfigOptions(), options);
  if (status.ok()) {
    *result = std::move(file_system);
  }
  return status;
}

rocksdb::Status GrowStore(rocksdb::FileSystem& file_system, uint64_t max_size) {
  const FileSystem* ours = file_system.CheckedCast<FileSystem>();
  if (ours == nullptr) {
    return rocksdb::Status::InvalidArgument("barelog: this file system is not barelog's");
  }
  std::shared_ptr<Store> store;
  RETURN_IF_ERROR(ours->wals().OpenStore(Store::Mode::kWrite, &store));
  return store->Grow(max_size);
}

FileSystem::FileSystem(const std::string& device)
    : FileSystemWrapper(rocksdb::FileSystem::Default()), wals_(device) {
  RegisterOptions("BarelogOptions", &wals_.options(), OptionTypes());
}

IOStatus FileSystem::LockFile(const std::string& path, const IOOptions& options,
                              rocksdb::FileLock** lock, Context* context) {
  *lock = nullptr;
  auto ours = std::make_unique<Lock>();
  RETURN_IF_ERROR(target()->LockFile(path, options, &ours->file, context));
  IOStatus status = wals_.OpenStore(Store::Mode::kWriteOrCreate, &ours->store);
  if (status.ok()) {
    *lock = ours.release();
  } else {
    target()->UnlockFile(ours->file, options, context).PermitUncheckedError();
  }
  return status;
}

IOStatus FileSystem::UnlockFile(rocksdb::FileLock* lock, const IOOptions& options,
                                Context* context) {
  const std::unique_ptr<Lock> ours(static_cast<Lock*>(lock));
  ours->store.reset();
  return target()->UnlockFile(ours->file, options, context);
}

rocksdb::FileOptions FileSystem::OptimizeForLogWrite(const FileOptions& options,
                                                     const rocksdb::DBOptions& database) const {
  // No other call shows a file system the database's log.
  if (const std::shared_ptr<Store> store = wals_.device().Owner()) {
    for (const std::string& note : store->TakeNotes()) {
      rocksdb::Warn(database.info_log, "barelog: %s", note.c_str());
    }
  }
  FileOptions marked = target()->OptimizeForLogWrite(options, database);
  marked.compaction_readahead_size = kLogWriteMark;
  return marked;
}

IOStatus FileSystem::NewWritableFile(const std::string& path, const FileOptions& options,
                                     std::unique_ptr<rocksdb::FSWritableFile>* file,
                                     Context* context) {
  std::unique_ptr<Stub> old;
  RETURN_IF_ERROR(Stub::Open(path, Stub::Access::kRead, &old));
  if (old) {
    RETURN_IF_ERROR(DeleteFile(path, options.io_options, context));
  }
  if (options.compaction_readahead_size != kLogWriteMark || !Stub::MayBeAt(path)) {
    return target()->NewWritableFile(path, options, file, context);
  }
  return wals_.Create(path, file);
}

IOStatus FileSystem::ReopenWritableFile(const std::string& path, const FileOptions& options,
                                        std::unique_ptr<rocksdb::FSWritableFile>* file,
                                        Context* context) {
  std::unique_ptr<Stub> stub;
  RETURN_IF_ERROR(Stub::Open(path, Stub::Access::kWrite, &stub));
  if (stub) {
    return wals_.Reopen(std::move(stub), file);
  }
  return target()->ReopenWritableFile(path, options, file, context);
}

IOStatus FileSystem::ReuseWritableFile(const std::string& path, const std::string& old_path,
                                       const FileOptions& options,
                                       std::unique_ptr<rocksdb::FSWritableFile>* file,
                                       Context* context) {
  if (!Stub::MayBeAt(path) && !Stub::MayBeAt(old_path)) {
    return target()->ReuseWritableFile(path, old_path, options, file, context);
  }
  // The store reuses its space by itself.
  RETURN_IF_ERROR(DeleteFile(old_path, options.io_options, context));
  return NewWritableFile(path, options, file, context);
}

IOStatus FileSystem::NewSequentialFile(const std::string& path, const FileOptions& options,
                                       std::unique_ptr<rocksdb::FSSequentialFile>* file,
                                       Context* context) {
  std::unique_ptr<Stub> stub;
  IOStatus status = Stub::Open(path, Stub::Access::kRead, &stub);
  if (status.ok() && !stub) {
    return target()->NewSequentialFile(path, options, file, context);
  }
  std::unique_ptr<WalReader> reader;
  if (status.ok()) {
    status = wals_.Read(std::move(stub), &reader);
  }
  if (!status.ok()) {
    Folder::Of(path)->NoteFailedRead(status);
  }
  *file = std::move(reader);
  return status;
}

IOStatus FileSystem::GetChildren(const std::string& folder, const IOOptions& options,
                                 std::vector<std::string>* names, Context* context) {
  RETURN_IF_ERROR(target()->GetChildren(folder, options, names, context));
  // No option lets a recovery ignore this error. A recovery sets the flag and DestroyDB does not,
  // so a database whose store is gone can still be destroyed.
  return options.do_not_recurse ? wals_.CheckEnds(folder, *names) : IOStatus::OK();
}

IOStatus FileSystem::GetChildrenFileAttributes(const std::string& folder, const IOOptions& options,
                                               std::vector<rocksdb::FileAttributes>* attributes,
                                               Context* context) {
  // NOLINTNEXTLINE(bugprone-parent-virtual-call): the wrapper would give the sizes of the stubs.
  return rocksdb::FileSystem::GetChildrenFileAttributes(folder, options, attributes, context);
}

IOStatus FileSystem::GetFileSize(const std::string& path, const IOOptions& options, uint64_t* size,
                                 Context* context) {
  std::unique_ptr<Stub> stub;
  RETURN_IF_ERROR(Stub::Open(path, Stub::Access::kRead, &stub));
  return stub ? wals_.Size(std::move(stub), size)
              : target()->GetFileSize(path, options, size, context);
}

IOStatus FileSystem::Unlink(const std::string& path,
                            const std::function<IOStatus()>& remove) const {
  std::unique_ptr<Stub> stub;
  RETURN_IF_ERROR(Stub::Open(path, Stub::Access::kRead, &stub));
  return stub ? wals_.Unlink(*stub, remove) : remove();
}

IOStatus FileSystem::DeleteFile(const std::string& path, const IOOptions& options,
                                Context* context) {
  return Unlink(path, [&] { return target()->DeleteFile(path, options, context); });
}

IOStatus FileSystem::RenameFile(const std::string& source, const std::string& target,
                                const IOOptions& options, Context* context) {
  if (std::error_code ignored;
      Stub::MayBeAt(target) && std::filesystem::equivalent(source, target, ignored)) {
    return IOStatus::OK();
  }
  std::unique_ptr<Stub> stub;
  RETURN_IF_ERROR(Stub::Open(source, Stub::Access::kRead, &stub));
  const auto rename = [&] {
    return Unlink(target, [&] { return target_->RenameFile(source, target, options, context); });
  };
  return stub ? wals_.Move(*stub, target, rename) : rename();
}

IOStatus FileSystem::LinkFile(const std::string& source, const std::string& target,
                              const IOOptions& options, Context* context) {
  RETURN_IF_ERROR(RefuseStub(source, "linked"));
  return target_->LinkFile(source, target, options, context);
}

IOStatus FileSystem::Truncate(const std::string& path, size_t size, const IOOptions& options,
                              Context* context) {
  RETURN_IF_ERROR(RefuseStub(path, "truncated"));
  return target()->Truncate(path, size, options, context);
}

IOStatus FileSystem::NewRandomAccessFile(const std::string& path, const FileOptions& options,
                                         std::unique_ptr<rocksdb::FSRandomAccessFile>* file,
                                         Context* context) {
  RETURN_IF_ERROR(RefuseStub(path, "read at random"));
  return target()->NewRandomAccessFile(path, options, file, context);
}

IOStatus FileSystem::NewRandomRWFile(const std::string& path, const FileOptions& options,
                                     std::unique_ptr<rocksdb::FSRandomRWFile>* file,
                                     Context* context) {
  RETURN_IF_ERROR(RefuseStub(path, "overwritten"));
  return target()->NewRandomRWFile(path, options, file, context);
}

}  // namespace barelog
