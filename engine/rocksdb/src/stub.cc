#include "stub.h"

#include <fcntl.h>
#include <rocksdb/env.h>
#include <rocksdb/file_system.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cerrno>
#include <filesystem>
#include <sstream>

#include "coding.h"

namespace barelog {
namespace {

// The header is one record of RocksDB's log format: a checksum, a length and a type, and then a
// write batch of a sequence number and a count. The text follows where the first tag would be.
// RocksDB knows no such tag, and checks the tags before it asks which errors it may ignore.
constexpr size_t kTypeAt = 6;
constexpr size_t kBatchAt = 7;
constexpr size_t kTextAt = 19;
constexpr char kFullRecord = 1;
constexpr std::string_view kMagic = "This WAL is kept in a barelog store.";
constexpr std::string_view kAdvice =
    " Open the database with libbarelog_rocksdb.so, and do not repair it.";
constexpr std::string_view kVersion = "1";
constexpr size_t kMaxDeviceName = 2048;

// A frame is a checksum of what follows it, a length, an offset in the WAL, and the bytes. A
// watermark is a frame with no bytes. It has two slots, so a reader finds one that is whole.
constexpr size_t kFrameHeader = 16;
// A torn write may ruin its whole block, so the header and each slot have their own.
constexpr std::array<size_t, 2> kSlotAt = {4096, 8192};
constexpr size_t kTailAt = 12288;
constexpr size_t kHalf = Stub::kMaxFrame + 4096;
static_assert(kTextAt + 512 + kMaxDeviceName <= kSlotAt[0]);

uint32_t MaskedCrc32c(std::string_view bytes) { return std::rotr(Crc32c(bytes), 15) + 0xa282ead8; }

void EncodeFrame(uint64_t offset, std::string_view bytes, std::string& frame) {
  frame.assign(sizeof(uint32_t), '\0');
  Put<uint32_t>(frame, bytes.size());
  Put<uint64_t>(frame, offset);
  frame.append(bytes);
  const uint32_t checksum = Crc32c(std::string_view(frame).substr(sizeof checksum));
  std::memcpy(frame.data(), &checksum, sizeof checksum);
}

struct Frame {
  // The frame at the start of `bytes`, if one fits. Its checksum is not checked.
  static std::optional<Frame> At(std::string_view bytes) {
    if (bytes.size() < kFrameHeader || Get<uint32_t>(bytes, 4) > bytes.size() - kFrameHeader) {
      return std::nullopt;
    }
    return Frame{bytes.substr(0, kFrameHeader + Get<uint32_t>(bytes, 4))};
  }

  bool IsIntact() const { return Get<uint32_t>(whole, 0) == Crc32c(whole.substr(4)); }
  uint64_t offset() const { return Get<uint64_t>(whole, 8); }
  std::string_view bytes() const { return whole.substr(kFrameHeader); }

  std::string_view whole;
};

// Extends `bytes`, which begin at `offset` in the WAL, from one half of the tail. What is left of
// an earlier use of the half has lower offsets, and so ends the chain.
void Extend(std::string_view half, uint64_t offset, std::string& bytes) {
  std::optional<uint64_t> expected;
  while (const auto frame = Frame::At(half)) {
    const uint64_t wanted = offset + bytes.size();
    if (frame->bytes().empty() || frame->offset() > wanted ||
        frame->offset() != expected.value_or(frame->offset())) {
      return;
    }
    expected = frame->offset() + frame->bytes().size();
    if (*expected > wanted) {
      if (!frame->IsIntact()) {
        return;
      }
      bytes.append(frame->bytes().substr(wanted - frame->offset()));
    }
    half.remove_prefix(frame->whole.size());
  }
}

// Like open(2), but the descriptor is never that of a standard stream that the host has closed.
int OpenDescriptor(const std::string& path, int flags) {
  const int first = open(path.c_str(), flags | O_CLOEXEC, 0644);
  if (first < 0 || first > STDERR_FILENO) {
    return first;
  }
  const int moved = fcntl(first, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
  close(first);
  return moved;
}

// With the time of its birth, since a number is given out again.
std::string InodeAt(int descriptor, const std::string& path) {
  struct statx status {};
  statx(descriptor, path.c_str(), AT_EMPTY_PATH, STATX_INO | STATX_BTIME, &status);
  return std::to_string(status.stx_ino) + " " + std::to_string(status.stx_btime.tv_sec) + "." +
         std::to_string(status.stx_btime.tv_nsec);
}

struct stat StatusOf(int descriptor) {
  struct stat status {};
  fstat(descriptor, &status);
  return status;
}

}  // namespace

bool Stub::MayBeAt(std::string_view path) {
  const std::string_view name = path.substr(path.rfind('/') + 1);
  const size_t digits = name.find_first_not_of("0123456789");
  return digits != 0 && digits != std::string_view::npos && name.substr(digits).starts_with(".log");
}

IOStatus Stub::Open(const std::string& path, Access access, std::unique_ptr<Stub>* result) {
  result->reset();
  if (!MayBeAt(path)) {
    return IOStatus::OK();
  }
  const int descriptor = OpenDescriptor(path, access == Access::kRead ? O_RDONLY : O_RDWR);
  if (descriptor < 0) {
    return errno == ENOENT ? IOStatus::OK() : FromErrno("opening", path);
  }
  std::unique_ptr<Stub> stub(new Stub(path, descriptor));
  if (!S_ISREG(StatusOf(descriptor).st_mode)) {
    return IOStatus::OK();
  }
  std::string page;
  RETURN_IF_ERROR(stub->Read(0, kSlotAt[0], &page));
  if (page.size() > kTextAt && page[kTypeAt] == kFullRecord &&
      page.compare(kTextAt, kMagic.size(), kMagic) == 0) {
    RETURN_IF_ERROR(stub->ParseHeader(page));
    *result = std::move(stub);
  }
  return IOStatus::OK();
}

IOStatus Stub::ParseHeader(std::string_view page) {
  const std::string_view record = page.substr(0, kBatchAt + Get<uint16_t>(page, 4));
  if (record.size() < kTextAt || Get<uint32_t>(page, 0) != MaskedCrc32c(record.substr(kTypeAt))) {
    return DataLoss(path_, "the stub of this WAL is damaged; restore the database from a backup");
  }
  std::istringstream text{std::string(record.substr(kTextAt))};
  std::string skipped;
  std::string version;
  std::getline(text, skipped);
  text >> skipped >> version >> skipped >> partition_ >> skipped >> std::ws;
  std::getline(text, device_);
  if (version != kVersion) {
    return IOStatus::IOError("barelog: " + Printable(path_),
                             "a later release of the plug-in made this WAL; use that release");
  }
  return IOStatus::OK();
}

IOStatus Stub::Create(const std::string& path, std::string_view device,
                      std::unique_ptr<Stub>* result) {
  // A reader would take an empty file for an ordinary WAL.
  const std::string temporary = std::filesystem::path(path).replace_filename("barelog-stub.tmp");
  const int descriptor = OpenDescriptor(temporary, O_RDWR | O_CREAT | O_TRUNC);
  if (descriptor < 0) {
    return FromErrno("creating", path);
  }
  std::unique_ptr<Stub> stub(new Stub(path, descriptor));
  stub->partition_ = "rocksdb-" + rocksdb::Env::Default()->GenerateUniqueId();
  stub->device_ = Printable(device).substr(0, kMaxDeviceName);

  std::string record(1, kFullRecord);
  Put<uint64_t>(record, 0);
  Put<uint32_t>(record, 1);
  record.append(kMagic).append(kAdvice).append("\nversion ").append(kVersion);
  record.append("\npartition " + stub->partition_ + "\ndevice " + stub->device_ + "\n");
  std::string page;
  Put<uint32_t>(page, MaskedCrc32c(record));
  Put<uint16_t>(page, record.size() - 1);
  page.append(record).resize(kTailAt);
  RETURN_IF_ERROR(stub->Write(0, page));
  // After a power cut, the name must not be there without the header.
  RETURN_IF_ERROR(stub->Sync());
  if (rename(temporary.c_str(), path.c_str()) != 0) {
    return FromErrno("creating", path);
  }
  *result = std::move(stub);
  return IOStatus::OK();
}

Stub::~Stub() { close(descriptor_); }

bool Stub::IsUnlinked() const { return StatusOf(descriptor_).st_nlink == 0; }

bool Stub::HasOtherLinks() const { return StatusOf(descriptor_).st_nlink > 1; }

std::string Stub::Inode() const { return InodeAt(descriptor_, ""); }

bool Stub::WasWrittenSince(std::chrono::system_clock::time_point time) const {
  // A file's time is coarse, and lags the clock by up to a tick.
  const timespec written = StatusOf(descriptor_).st_mtim;
  return std::chrono::seconds(written.tv_sec) + std::chrono::nanoseconds(written.tv_nsec) +
             std::chrono::milliseconds(10) >=
         time.time_since_epoch();
}

IOStatus Stub::ReadTail(uint64_t offset, std::string* bytes) const {
  std::string tail;
  RETURN_IF_ERROR(Read(kTailAt, 2 * kHalf, &tail));
  const std::string_view first = std::string_view(tail).substr(0, kHalf);
  const std::string_view second = std::string_view(tail).substr(first.size());
  bytes->clear();
  // Either half may be the older.
  for (const std::string_view half : {first, second, first}) {
    Extend(half, offset, *bytes);
  }
  return IOStatus::OK();
}

IOStatus Stub::ReadWatermark(std::optional<uint64_t>* watermark) const {
  watermark->reset();
  std::string slot;
  for (const size_t position : kSlotAt) {
    RETURN_IF_ERROR(Read(position, kFrameHeader, &slot));
    if (const auto frame = Frame::At(slot); frame && frame->IsIntact()) {
      *watermark = std::max(watermark->value_or(0), frame->offset());
    }
  }
  return IOStatus::OK();
}

IOStatus Stub::WriteWatermark(uint64_t watermark) {
  EncodeFrame(watermark, {}, frame_);
  RETURN_IF_ERROR(Write(kSlotAt[slot_], frame_));
  slot_ ^= 1;
  return IOStatus::OK();
}

bool Stub::HalfHasRoom(size_t length) const { return used_ + kFrameHeader + length <= kHalf; }

IOStatus Stub::WriteFrame(uint64_t offset, std::string_view bytes) {
  EncodeFrame(offset, bytes, frame_);
  RETURN_IF_ERROR(Write(kTailAt + half_ * kHalf + used_, frame_));
  used_ += frame_.size();
  return IOStatus::OK();
}

void Stub::SwitchHalves() {
  half_ ^= 1;
  used_ = 0;
}

IOStatus Stub::DropTail() {
  if (ftruncate(descriptor_, kTailAt) != 0) {
    return FromErrno("truncating", path_);
  }
  half_ = used_ = 0;
  return IOStatus::OK();
}

IOStatus Stub::Sync() const {
  // Never NoSpace: RocksDB would try again, and a second fdatasync forgets the lost pages.
  if (fdatasync(descriptor_) != 0) {
    return IOStatus::IOError(FromErrno("syncing", path_).getState());
  }
  return IOStatus::OK();
}

IOStatus Stub::Read(size_t position, size_t length, std::string* bytes) const {
  const auto size = static_cast<size_t>(StatusOf(descriptor_).st_size);
  bytes->resize(std::min(length, size - std::min(size, position)));
  for (size_t done = 0; done < bytes->size();) {
    const ssize_t count = pread(descriptor_, bytes->data() + done, bytes->size() - done,
                                static_cast<off_t>(position + done));
    if (count > 0) {
      done += count;
    } else if (count == 0) {
      bytes->resize(done);
    } else if (errno != EINTR) {
      return FromErrno("reading", path_);
    }
  }
  return IOStatus::OK();
}

IOStatus Stub::Write(size_t position, std::string_view bytes) const {
  for (size_t done = 0; done < bytes.size();) {
    const ssize_t count = pwrite(descriptor_, bytes.data() + done, bytes.size() - done,
                                 static_cast<off_t>(position + done));
    if (count >= 0) {
      done += count;
    } else if (errno != EINTR) {
      return FromErrno("writing", path_);
    }
  }
  return IOStatus::OK();
}

std::string InodeOfFolderOf(const std::string& path) {
  return InodeAt(AT_FDCWD, std::filesystem::path(path).replace_filename("."));
}

IOStatus SyncFolderOf(const std::string& path) {
  const std::string folder = std::filesystem::path(path).replace_filename(".");
  std::unique_ptr<rocksdb::FSDirectory> directory;
  RETURN_IF_ERROR(rocksdb::FileSystem::Default()->NewDirectory(folder, {}, &directory, nullptr));
  return directory->Fsync({}, nullptr);
}

}  // namespace barelog
