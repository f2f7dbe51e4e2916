#include "wal_writer.h"

#include "coding.h"

namespace barelog {
namespace {

// Unsynced bytes are submitted in records of this size, which the store writes once.
constexpr size_t kRecordSize = 256 << 10;
// Without a Sync, nothing of a WAL is submitted before it has this many bytes.
constexpr size_t kBeforeFirstRecord = 32 << 10;

IOStatus Closed(const Stub& stub) {
  return IOStatus::IOError("barelog: " + Printable(stub.path()), "the file is closed");
}

}  // namespace

IOStatus WalWriter::Create(std::unique_ptr<Stub> stub, std::shared_ptr<Wal> wal,
                           std::unique_ptr<rocksdb::FSWritableFile>* result) {
  wal->AcquireWriter();
  std::unique_ptr<WalWriter> writer(new WalWriter(std::move(stub), std::move(wal), 0));
  // RocksDB recovers from a full store by way of a new WAL, and gives up if it cannot have one.
  const IOStatus made = writer->MakePartition();
  RETURN_IF_ERROR(made.IsNoSpace() ? IOStatus::OK() : made);
  *result = std::move(writer);
  return IOStatus::OK();
}

IOStatus WalWriter::Reopen(std::unique_ptr<Stub> stub, std::shared_ptr<Wal> wal, uint64_t stored,
                           std::unique_ptr<rocksdb::FSWritableFile>* result) {
  std::string tail;
  RETURN_IF_ERROR(stub->ReadTail(stored, &tail));
  if (!wal->AcquireWriter()) {
    return IOStatus::IOError("barelog: " + Printable(stub->path()), "this WAL has a writer");
  }
  std::unique_ptr<WalWriter> writer(new WalWriter(std::move(stub), std::move(wal), stored));
  writer->Gather(tail);
  RETURN_IF_ERROR(writer->StoreAll());
  // Frames that a power cut left beyond a gap must not come back behind new ones.
  RETURN_IF_ERROR(writer->stub_->Sync());
  *result = std::move(writer);
  return IOStatus::OK();
}

WalWriter::WalWriter(std::unique_ptr<Stub> stub, std::shared_ptr<Wal> wal, uint64_t stored)
    : stub_(std::move(stub)),
      folder_(Folder::Of(stub_->path())),
      wal_(std::move(wal)),
      size_(stored),
      durable_(stored) {
  folder_->Add(this);
}

WalWriter::~WalWriter() { Close({}, nullptr).PermitUncheckedError(); }

IOStatus WalWriter::Append(const rocksdb::Slice& data, const rocksdb::IOOptions& /*options*/,
                           rocksdb::IODebugContext* /*context*/) {
  // RocksDB may leave the last WAL unsynced. A power cut would then keep later writes than it.
  if (!has_synced_older_ && GetFileSize({}, nullptr) + data.size() >= kBeforeFirstRecord) {
    RETURN_IF_ERROR(folder_->SyncOlderThan(this));
    has_synced_older_ = true;
  }
  const std::lock_guard lock(mutex_);
  if (!wal_) {
    return Closed(*stub_);
  }
  for (std::string_view rest = data.ToStringView(); !rest.empty();) {
    const std::string_view piece = rest.substr(0, Stub::kMaxFrame);
    RETURN_IF_ERROR(MakeRoom(piece.size()));
    RETURN_IF_ERROR(stub_->WriteFrame(size_, piece));
    Gather(piece);
    rest.remove_prefix(piece.size());
  }
  return IOStatus::OK();
}

IOStatus WalWriter::Flush(const rocksdb::IOOptions& /*options*/,
                          rocksdb::IODebugContext* /*context*/) {
  return IOStatus::OK();
}

IOStatus WalWriter::Sync(const rocksdb::IOOptions& /*options*/,
                         rocksdb::IODebugContext* /*context*/) {
  std::unique_lock lock(mutex_);
  if (!wal_) {
    return Closed(*stub_);
  }
  if (records_.empty()) {
    return IOStatus::OK();
  }
  const uint64_t size = size_;
  IOStatus status = Submit();
  if (status.ok()) {
    const std::shared_ptr<barelog_token> last = records_.back().token;
    lock.unlock();
    status = Check(barelog_token_wait(last.get(), BARELOG_FOREVER), stub_->path());
    lock.lock();
    Reap(size).PermitUncheckedError();
  }
  // As on a file system, a lack of space fails the append and not the sync. RocksDB must sync an
  // old WAL before it can flush and delete it.
  return status.IsNoSpace() ? stub_->Sync() : status;
}

IOStatus WalWriter::Truncate(uint64_t size, const rocksdb::IOOptions& options,
                             rocksdb::IODebugContext* context) {
  // RocksDB truncates a WAL to its own size, to free what it has preallocated.
  if (size == GetFileSize(options, context)) {
    return IOStatus::OK();
  }
  return IOStatus::NotSupported("barelog: a WAL in a store cannot be truncated");
}

IOStatus WalWriter::Close(const rocksdb::IOOptions& /*options*/,
                          rocksdb::IODebugContext* /*context*/) {
  folder_->Remove(this);
  const std::lock_guard lock(mutex_);
  if (!wal_) {
    return IOStatus::OK();
  }
  const IOStatus status = StoreAll();
  records_.clear();
  writer_.reset();
  std::exchange(wal_, nullptr)->ReleaseWriter();
  // What a full store does not take stays in the tail.
  return status.IsNoSpace() ? IOStatus::OK() : status;
}

uint64_t WalWriter::GetFileSize(const rocksdb::IOOptions& /*options*/,
                                rocksdb::IODebugContext* /*context*/) {
  const std::lock_guard lock(mutex_);
  return size_;
}

IOStatus WalWriter::MakeRoom(size_t length) {
  const bool switching = !stub_->HalfHasRoom(length);
  if (switching || (!records_.empty() && !records_.back().token &&
                    records_.back().bytes.size() >= kRecordSize)) {
    RETURN_IF_ERROR(Submit());
    RETURN_IF_ERROR(Reap(switching ? half_start_ : 0));
  }
  if (switching) {
    RETURN_IF_ERROR(stub_->WriteWatermark(durable_));
    stub_->SwitchHalves();
    half_start_ = size_;
  }
  return IOStatus::OK();
}

void WalWriter::Gather(std::string_view bytes) {
  if (bytes.empty()) {
    return;
  }
  if (records_.empty() || records_.back().token) {
    Put<uint64_t>(records_.emplace_back().bytes, size_);
  }
  records_.back().bytes.append(bytes);
  size_ += bytes.size();
}

// Nothing is acknowledged from the partition before the stub says, durably, that there is one.
IOStatus WalWriter::MakePartition() {
  const barelog_partition* partition = nullptr;
  RETURN_IF_ERROR(wal_->Make(*stub_, &partition));
  RETURN_IF_ERROR(stub_->WriteWatermark(durable_));
  RETURN_IF_ERROR(stub_->Sync());
  return Check(barelog_writer_open(partition, Out(writer_)), stub_->path());
}

IOStatus WalWriter::Submit() {
  if (!writer_) {
    RETURN_IF_ERROR(MakePartition());
  }
  for (Record& record : records_) {
    if (!record.token) {
      Handle<barelog_token> token;
      const barelog_status status = barelog_writer_append(writer_.get(), record.bytes.data(),
                                                          record.bytes.size(), Out(token));
      if (status == BARELOG_NOT_STORED) {
        // An earlier record has failed, and has the cause.
        RETURN_IF_ERROR(Reap(size_));
      }
      RETURN_IF_ERROR(Check(status, stub_->path()));
      record.token = std::move(token);
    }
  }
  return IOStatus::OK();
}

// Drops the records that have become durable, and waits until those before `wait_for` have.
IOStatus WalWriter::Reap(uint64_t wait_for) {
  while (!records_.empty() && records_.front().token) {
    const barelog_status outcome =
        barelog_token_wait(records_.front().token.get(), durable_ < wait_for ? BARELOG_FOREVER : 0);
    if (outcome == BARELOG_PENDING) {
      break;
    }
    if (outcome != BARELOG_OK) {
      IOStatus status = Check(outcome, stub_->path());
      uint64_t next_offset = 0;
      if (outcome != BARELOG_UNKNOWN &&
          barelog_writer_resume(writer_.get(), &next_offset) == BARELOG_OK) {
        // None of them is stored, so the next submission begins with the first again.
        for (Record& record : records_) {
          record.token.reset();
        }
      }
      return status;
    }
    durable_ += records_.front().bytes.size() - Wal::kRecordHeader;
    records_.pop_front();
  }
  return IOStatus::OK();
}

IOStatus WalWriter::StoreAll() {
  RETURN_IF_ERROR(Submit());
  RETURN_IF_ERROR(Reap(size_));
  RETURN_IF_ERROR(stub_->WriteWatermark(durable_));
  return stub_->DropTail();
}

}  // namespace barelog
