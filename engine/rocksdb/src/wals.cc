#include "wals.h"

#include <filesystem>

#include "folder.h"
#include "wal_writer.h"

namespace barelog {

IOStatus Wals::OpenStore(Store::Mode mode, std::shared_ptr<Store>* store) const {
  return device_->Open(options_, mode, store);
}

IOStatus Wals::OpenWal(const Stub& stub, Store::Mode mode, std::shared_ptr<Wal>* wal) const {
  std::shared_ptr<Store> store;
  RETURN_IF_ERROR(OpenStore(mode, &store));
  *wal = Wal::Named(std::move(store), stub.partition());
  return IOStatus::OK();
}

IOStatus Wals::Create(const std::string& path,
                      std::unique_ptr<rocksdb::FSWritableFile>* file) const {
  std::shared_ptr<Store> store;
  std::unique_ptr<Stub> stub;
  RETURN_IF_ERROR(OpenStore(Store::Mode::kWriteOrCreate, &store));
  RETURN_IF_ERROR(Folder::Of(path)->TakeFailedRead());
  RETURN_IF_ERROR(Stub::Create(path, device_->name(), &stub));
  std::shared_ptr<Wal> wal = Wal::Named(std::move(store), stub->partition());
  return WalWriter::Create(std::move(stub), std::move(wal), file);
}

IOStatus Wals::Reopen(std::unique_ptr<Stub> stub,
                      std::unique_ptr<rocksdb::FSWritableFile>* file) const {
  std::shared_ptr<Wal> wal;
  RETURN_IF_ERROR(OpenWal(*stub, Store::Mode::kWrite, &wal));
  if (wal->IsCopy(*stub)) {
    return IOStatus::NotSupported("barelog: " + Printable(stub->path()),
                                  "this is a copy of another database's WAL, and is only read");
  }
  std::unique_ptr<WalReader> reader;
  RETURN_IF_ERROR(ReadAgain(*stub, &reader));
  RETURN_IF_ERROR(reader->SeekToTail());
  const uint64_t stored = reader->position();
  std::optional<uint64_t> watermark;
  RETURN_IF_ERROR(stub->ReadWatermark(&watermark));
  if (stored < watermark.value_or(0)) {
    return IOStatus::NotSupported("barelog: " + Printable(stub->path()),
                                  "the store lacks the end of this WAL, so it is only read");
  }
  return WalWriter::Reopen(std::move(stub), std::move(wal), stored, file);
}

IOStatus Wals::Read(std::unique_ptr<Stub> stub, std::unique_ptr<WalReader>* reader) const {
  std::shared_ptr<Wal> wal;
  RETURN_IF_ERROR(OpenWal(*stub, Store::Mode::kRead, &wal));
  const barelog_partition* partition = nullptr;
  RETURN_IF_ERROR(wal->FindFor(*stub, &partition));
  *reader =
      std::make_unique<WalReader>(std::move(stub), std::move(wal), options_.lose_damaged_writes);
  return IOStatus::OK();
}

IOStatus Wals::ReadAgain(const Stub& stub, std::unique_ptr<WalReader>* reader) const {
  std::unique_ptr<Stub> again;
  RETURN_IF_ERROR(Stub::Open(stub.path(), Stub::Access::kRead, &again));
  return again ? Read(std::move(again), reader) : Check(BARELOG_STALE_HANDLE, stub.path());
}

IOStatus Wals::Size(std::unique_ptr<Stub> stub, uint64_t* size) const {
  std::unique_ptr<WalReader> reader;
  RETURN_IF_ERROR(Read(std::move(stub), &reader));
  RETURN_IF_ERROR(reader->SeekToEnd());
  *size = reader->position();
  return IOStatus::OK();
}

IOStatus Wals::CheckEnds(const std::string& folder, const std::vector<std::string>& names) const {
  // A recovery may be beginning, and has nothing to do with the errors of an earlier one.
  Folder::Of(folder + "/")->TakeFailedRead().PermitUncheckedError();
  for (const std::string& name : names) {
    std::unique_ptr<Stub> stub;
    RETURN_IF_ERROR(Stub::Open(std::filesystem::path(folder) / name, Stub::Access::kRead, &stub));
    uint64_t size = 0;
    const IOStatus status = stub ? Size(std::move(stub), &size) : IOStatus::OK();
    RETURN_IF_ERROR(status.IsPathNotFound() ? IOStatus::OK() : status);
  }
  return IOStatus::OK();
}

IOStatus Wals::Unlink(const Stub& stub, const std::function<IOStatus()>& remove) const {
  std::shared_ptr<Wal> wal;
  RETURN_IF_ERROR(OpenWal(stub, Store::Mode::kWrite, &wal));
  return wal->Unlink(stub, remove);
}

IOStatus Wals::Move(const Stub& stub, const std::string& target,
                    const std::function<IOStatus()>& rename) const {
  std::shared_ptr<Wal> wal;
  RETURN_IF_ERROR(OpenWal(stub, Store::Mode::kWrite, &wal));
  RETURN_IF_ERROR(rename());
  if (!wal->IsCopy(stub)) {
    // Only the list of orphans goes by the path.
    wal->SetPath(target).PermitUncheckedError();
  }
  return IOStatus::OK();
}

IOStatus Wals::Export(const Stub& stub) const {
  const std::shared_ptr<rocksdb::FileSystem> files = rocksdb::FileSystem::Default();
  // If a crash leaves a file of this name, RocksDB deletes it.
  const std::string temporary = std::filesystem::path(stub.path()).replace_extension(".dbtmp");
  std::unique_ptr<WalReader> reader;
  std::unique_ptr<rocksdb::FSWritableFile> copy;
  RETURN_IF_ERROR(ReadAgain(stub, &reader));
  RETURN_IF_ERROR(files->NewWritableFile(temporary, {}, &copy, nullptr));
  std::string buffer(Stub::kMaxFrame, '\0');
  rocksdb::Slice bytes;
  do {
    RETURN_IF_ERROR(reader->Read(buffer.size(), {}, &bytes, buffer.data(), nullptr));
    RETURN_IF_ERROR(copy->Append(bytes, {}, nullptr));
  } while (!bytes.empty());
  RETURN_IF_ERROR(copy->Fsync({}, nullptr));
  RETURN_IF_ERROR(copy->Close({}, nullptr));
  // An archived WAL expires by this time.
  std::error_code ignored;
  std::filesystem::last_write_time(temporary,
                                   std::filesystem::last_write_time(stub.path(), ignored), ignored);
  return Unlink(stub, [&] { return files->RenameFile(temporary, stub.path(), {}, nullptr); });
}

}  // namespace barelog
