#include "wal.h"

#include <filesystem>
#include <map>
#include <thread>

namespace barelog {
namespace {

using namespace std::chrono_literals;

// Keys of a partition's metadata: the stub's path and inode, and while the stub is being deleted,
// the inode of its folder.
constexpr std::string_view kPath = "rocksdb.path";
constexpr std::string_view kInode = "rocksdb.inode";
constexpr std::string_view kUnlinking = "rocksdb.unlinking";
constexpr size_t kMaxValue = 4096;

// How long a read-only store may take to learn of a partition. It needs 200 ms at most, unless it
// is starved of CPU.
constexpr auto kPatience = 3s;

struct OpenWals {
  std::mutex mutex;
  std::map<std::pair<const Store*, std::string>, std::weak_ptr<Wal>> by_name;
};

// It is never destroyed, because a database may be closed by a static destructor.
OpenWals& open_wals() {
  static auto* const wals = new OpenWals;
  return *wals;
}

}  // namespace

std::shared_ptr<Wal> Wal::Named(std::shared_ptr<Store> store, const std::string& name) {
  const std::lock_guard lock(open_wals().mutex);
  std::weak_ptr<Wal>& entry = open_wals().by_name[{store.get(), name}];
  std::shared_ptr<Wal> wal = entry.lock();
  if (!wal) {
    entry = wal = std::shared_ptr<Wal>(new Wal(std::move(store), name));
  }
  return wal;
}

Wal::~Wal() {
  if (unlinked_) {
    // If this fails, the next open of the store does it.
    Commit(barelog_batch_delete).PermitUncheckedError();
  }
  const std::lock_guard lock(open_wals().mutex);
  auto& by_name = open_wals().by_name;
  if (const auto entry = by_name.find({store_.get(), name_});
      entry != by_name.end() && entry->second.expired()) {
    by_name.erase(entry);
  }
}

IOStatus Wal::FinishDeletions(const std::shared_ptr<Store>& store) {
  std::vector<std::string> names;
  RETURN_IF_ERROR(store->ListPartitions(&names));
  for (const std::string& name : names) {
    const std::shared_ptr<Wal> wal = Named(store, name);
    const auto folder = wal->Metadata(kUnlinking);
    const auto path = wal->Metadata(kPath);
    // A folder that has moved, or is not mounted, shows nothing.
    if (!folder || !path || InodeOfFolderOf(*path) != *folder) {
      continue;
    }
    if (wal->HasNoStubAt(*path)) {
      // The crash may have come before the folder was synced.
      wal->unlinked_ = SyncFolderOf(*path).ok();
    } else {
      wal->SetMetadata(kUnlinking, "").PermitUncheckedError();
    }
  }
  return IOStatus::OK();
}

IOStatus Wal::ListOrphans(const std::shared_ptr<Store>& store,
                          std::vector<std::pair<std::string, std::string>>* orphans) {
  std::vector<std::string> names;
  RETURN_IF_ERROR(store->ListPartitions(&names));
  for (const std::string& name : names) {
    const std::shared_ptr<Wal> wal = Named(store, name);
    const std::filesystem::path path = wal->Metadata(kPath).value_or("");
    if (!path.empty() && wal->HasNoStubAt(path) &&
        wal->HasNoStubAt(path.parent_path() / "archive" / path.filename())) {
      orphans->emplace_back(name, path);
    }
  }
  return IOStatus::OK();
}

IOStatus Wal::Find(const barelog_partition** partition) {
  const std::lock_guard lock(mutex_);
  if (!partition_) {
    const barelog_status status =
        barelog_partition_open(store_->handle(), name_.c_str(), Out(partition_));
    RETURN_IF_ERROR(status == BARELOG_NOT_FOUND ? IOStatus::OK() : Check(status, name_));
  }
  *partition = partition_.get();
  return IOStatus::OK();
}

IOStatus Wal::FindFor(const Stub& stub, const barelog_partition** partition) {
  std::optional<uint64_t> watermark;
  RETURN_IF_ERROR(stub.ReadWatermark(&watermark));
  const bool may_lag = store_->read_only() && stub.WasWrittenSince(store_->opened());
  const auto deadline = std::chrono::steady_clock::now() + (may_lag ? kPatience : 0s);
  while (true) {
    RETURN_IF_ERROR(Find(partition));
    if (*partition != nullptr || !watermark) {
      return IOStatus::OK();
    }
    if (stub.IsUnlinked()) {
      return Check(BARELOG_STALE_HANDLE, stub.path());
    }
    if (std::chrono::steady_clock::now() >= deadline) {
      return IOStatus::IOError("barelog: " + Printable(stub.path()),
                               "this WAL is not in the store " + Printable(store_->device()) +
                                   ". It was written to " + Printable(stub.device()) +
                                   ", as the partition " + Printable(name_) +
                                   "; open the database with that store");
    }
    std::this_thread::sleep_for(5ms);
  }
}

IOStatus Wal::Make(const Stub& stub, const barelog_partition** partition) {
  {
    const std::lock_guard lock(mutex_);
    if (!partition_) {
      const barelog_status status =
          barelog_partition_open_or_create(store_->handle(), name_.c_str(), Out(partition_));
      RETURN_IF_ERROR(Check(status, stub.path()));
    }
    *partition = partition_.get();
  }
  RETURN_IF_ERROR(SetPath(stub.path()));
  return SetMetadata(kInode, stub.Inode());
}

IOStatus Wal::SetPath(const std::string& path) {
  std::error_code error;
  const std::string absolute = std::filesystem::absolute(path, error);
  if (error) {
    return IOStatus::IOError("While resolving " + Printable(path), error.message());
  }
  return Metadata(kPath) == absolute ? IOStatus::OK() : SetMetadata(kPath, absolute);
}

bool Wal::IsCopy(const Stub& stub) {
  return stub.HasOtherLinks() || Metadata(kInode).value_or(stub.Inode()) != stub.Inode();
}

IOStatus Wal::Unlink(const Stub& stub, const std::function<IOStatus()>& remove) {
  if (IsCopy(stub)) {
    return remove();
  }
  IOStatus marked = SetPath(stub.path());
  if (marked.ok()) {
    marked = SetMetadata(kUnlinking, InodeOfFolderOf(stub.path()));
  }
  // A full store must still delete. Only a crash then leaves an orphan.
  RETURN_IF_ERROR(marked.IsNoSpace() ? IOStatus::OK() : marked);
  if (IOStatus removed = remove(); !removed.ok()) {
    SetMetadata(kUnlinking, "").PermitUncheckedError();
    return removed;
  }
  // A stub that came back after a power cut, without its partition, would fail every open.
  RETURN_IF_ERROR(SyncFolderOf(stub.path()));
  unlinked_ = true;
  return IOStatus::OK();
}

IOStatus Wal::Commit(const Change& change) {
  const barelog_partition* partition = nullptr;
  RETURN_IF_ERROR(Find(&partition));
  if (partition == nullptr) {
    return IOStatus::OK();
  }
  Handle<barelog_writer> writer;
  Handle<barelog_batch> batch;
  Handle<barelog_token> token;
  RETURN_IF_ERROR(Check(barelog_writer_open(partition, Out(writer)), name_));
  RETURN_IF_ERROR(Check(barelog_batch_create(Out(batch)), name_));
  RETURN_IF_ERROR(Check(change(batch.get(), writer.get()), name_));
  RETURN_IF_ERROR(Check(
      barelog_batch_submit(batch.get(), store_->handle(), BARELOG_FOREVER, Out(token)), name_));
  return Check(barelog_token_wait(token.get(), BARELOG_FOREVER), name_);
}

IOStatus Wal::SetMetadata(std::string_view key, const std::string& value) {
  return Commit([&](barelog_batch* batch, barelog_writer* writer) {
    return value.empty() ? barelog_batch_remove_metadata(batch, writer, key.data(), key.size())
                         : barelog_batch_set_metadata(batch, writer, key.data(), key.size(),
                                                      value.data(), value.size());
  });
}

std::optional<std::string> Wal::Metadata(std::string_view key) {
  const barelog_partition* partition = nullptr;
  std::string value(kMaxValue, '\0');
  size_t length = 0;
  if (!Find(&partition).ok() || partition == nullptr ||
      barelog_partition_metadata(partition, key.data(), key.size(), value.data(), value.size(),
                                 &length) != BARELOG_OK) {
    return std::nullopt;
  }
  value.resize(length);
  return value;
}

bool Wal::HasNoStubAt(const std::string& path) const {
  std::unique_ptr<Stub> stub;
  return Stub::Open(path, Stub::Access::kRead, &stub).ok() && (!stub || stub->partition() != name_);
}

}  // namespace barelog
