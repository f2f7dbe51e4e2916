#include "wal_reader.h"

#include <algorithm>
#include <cstring>
#include <limits>

#include "coding.h"
#include "folder.h"

namespace barelog {
namespace {

// How long a read-only store may take to learn of a record. It needs 200 ms at most, unless it is
// starved of CPU.
constexpr uint64_t kPatienceUs = 3'000'000;

// RocksDB would skip zeros without a word.
constexpr int kGarbage = 0xff;

}  // namespace

IOStatus WalReader::Read(size_t length, const rocksdb::IOOptions& /*options*/,
                         rocksdb::Slice* result, char* scratch,
                         rocksdb::IODebugContext* /*context*/) {
  const uint64_t start = position_;
  IOStatus status = Advance(length, scratch);
  if (!status.ok()) {
    Folder::Of(stub_->path())->NoteFailedRead(status);
  }
  *result = rocksdb::Slice(scratch, position_ - start);
  return status;
}

IOStatus WalReader::Skip(uint64_t length) { return Advance(length, nullptr); }

IOStatus WalReader::SeekToTail() {
  RETURN_IF_ERROR(wal_->FindFor(*stub_, &partition_));
  if (partition_ == nullptr) {
    return IOStatus::OK();
  }
  barelog_range range{};
  RETURN_IF_ERROR(Check(barelog_partition_offsets(partition_, &range), stub_->path()));
  next_record_ = range.end;
  // A reverse reader would read ahead.
  bool found = false;
  for (uint64_t end = range.end; !found && end > range.first; --end) {
    Handle<barelog_reader> last;
    RETURN_IF_ERROR(
        Check(barelog_reader_open(partition_, end - 1, end, 0, Out(last)), stub_->path()));
    RETURN_IF_ERROR(NextRecord(last.get(), &found));
    position_ = bytes_offset_ += bytes_.size();
    bytes_ = {};
  }
  return IOStatus::OK();
}

IOStatus WalReader::SeekToEnd() {
  RETURN_IF_ERROR(SeekToTail());
  return Skip(std::numeric_limits<uint64_t>::max());
}

IOStatus WalReader::Advance(uint64_t length, char* into) {
  // The tail is read once in a call, so that a fast writer cannot keep the call from ending.
  bool at_end = false;
  while (length > 0) {
    uint64_t count = 0;
    if (position_ < bytes_offset_) {
      RETURN_IF_ERROR(Lost("the store lacks a part of this WAL"));
      count = std::min(length, bytes_offset_ - position_);
      into = into == nullptr ? nullptr : std::fill_n(into, count, kGarbage);
    } else if (position_ - bytes_offset_ < bytes_.size()) {
      const std::string_view rest = bytes_.substr(position_ - bytes_offset_);
      count = std::min<uint64_t>(length, rest.size());
      into = into == nullptr ? nullptr : std::copy_n(rest.data(), count, into);
    } else if (at_end) {
      break;
    } else {
      RETURN_IF_ERROR(Fetch(&at_end));
    }
    position_ += count;
    length -= count;
  }
  return IOStatus::OK();
}

IOStatus WalReader::Fetch(bool* at_end) {
  bytes_ = {};
  bool found = false;
  RETURN_IF_ERROR(FetchRecord(&found));
  return found ? IOStatus::OK() : FetchTail(at_end);
}

IOStatus WalReader::FetchRecord(bool* found) {
  if (partition_ == nullptr) {
    RETURN_IF_ERROR(wal_->FindFor(*stub_, &partition_));
  }
  while (partition_ != nullptr && !*found) {
    if (!records_) {
      barelog_range range{};
      RETURN_IF_ERROR(Check(barelog_partition_offsets(partition_, &range), stub_->path()));
      if (next_record_ >= range.end) {
        break;
      }
      const uint64_t first = std::max(next_record_, range.first);
      RETURN_IF_ERROR(Check(barelog_reader_open(partition_, first, range.end, 0, Out(records_)),
                            stub_->path()));
      next_record_ = range.end;
    }
    RETURN_IF_ERROR(NextRecord(records_.get(), found));
    if (!*found) {
      records_.reset();
    }
  }
  return IOStatus::OK();
}

IOStatus WalReader::NextRecord(barelog_reader* reader, bool* found) {
  barelog_record record{};
  barelog_status status = BARELOG_OK;
  while ((status = barelog_reader_next(reader, BARELOG_FOREVER, &record)) == BARELOG_DAMAGED) {
    RETURN_IF_ERROR(Lost(barelog_last_error()));
  }
  RETURN_IF_ERROR(Check(status, stub_->path()));
  *found = status == BARELOG_OK;
  if (*found) {
    const std::string_view bytes(static_cast<const char*>(record.bytes.data), record.bytes.length);
    if (bytes.size() < Wal::kRecordHeader) {
      return DataLoss(stub_->path(), "another program has written to the partition of this WAL");
    }
    bytes_offset_ = Get<uint64_t>(bytes, 0);
    bytes_ = bytes.substr(Wal::kRecordHeader);
  }
  return IOStatus::OK();
}

IOStatus WalReader::FetchTail(bool* at_end) {
  std::optional<uint64_t> watermark;
  RETURN_IF_ERROR(stub_->ReadTail(position_, &tail_));
  RETURN_IF_ERROR(stub_->ReadWatermark(&watermark));
  bytes_ = tail_;
  bytes_offset_ = position_;
  *at_end = watermark.value_or(0) <= position_ + tail_.size();
  if (*at_end || !tail_.empty() || partition_ == nullptr) {
    return IOStatus::OK();
  }
  // The bytes have left the tail, so the store must have them.
  const uint64_t patience = wal_->store().read_only() ? kPatienceUs : 0;
  const barelog_status status = barelog_partition_wait_durable(partition_, next_record_, patience);
  if (status != BARELOG_PENDING) {
    return Check(status, stub_->path());
  }
  bytes_offset_ = *watermark;
  return Lost("the store lacks the end of this WAL, and may be an old copy of itself");
}

IOStatus WalReader::Lost(std::string_view cause) const {
  if (lose_damaged_writes_) {
    return IOStatus::OK();
  }
  return DataLoss(stub_->path(), std::string(cause) +
                                     ". To leave the loss to wal_recovery_mode, open the database "
                                     "with the option lose_damaged_writes=true");
}

}  // namespace barelog
