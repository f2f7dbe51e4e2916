// A fuzz target for stubs. An input is an offset in the WAL, the text of the header up to a zero
// byte, and the frames of the tail. Its checksums are mended.

#include <unistd.h>

#include <bit>
#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "../src/coding.h"
#include "../src/stub.h"

namespace {

using barelog::Crc32c;
using barelog::Get;
using barelog::Put;
using barelog::Stub;

constexpr size_t kFrameHeader = 16;
constexpr size_t kSlotAt = 4096;
constexpr size_t kTailAt = 12288;

std::string HeaderWith(std::string_view text) {
  std::string record(1, 1);
  record.append(12, '\0').append("This WAL is kept in a barelog store.\nversion ").append(text);
  std::string header;
  Put<uint32_t>(header, std::rotr(Crc32c(record), 15) + 0xa282ead8);
  Put<uint16_t>(header, record.size() - 1);
  return header + record;
}

// A checksum of the input is its difference from the right one.
std::string Mended(std::string_view frames) {
  std::string mended;
  while (frames.size() >= kFrameHeader) {
    const std::string_view frame = frames.substr(0, kFrameHeader + Get<uint32_t>(frames, 4));
    Put<uint32_t>(mended, Get<uint32_t>(frame, 0) ^ Crc32c(frame.substr(4)));
    mended.append(frame.substr(4));
    frames.remove_prefix(frame.size());
  }
  return mended.append(frames);
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  std::string_view input(data, size);
  const size_t end = input.find('\0', sizeof(uint64_t));
  if (end == std::string_view::npos) {
    return -1;
  }
  const std::string frames = Mended(input.substr(end + 1));
  std::string file = HeaderWith(input.substr(sizeof(uint64_t), end - sizeof(uint64_t)));
  file.resize(kSlotAt);
  file.append(frames).resize(kTailAt);
  const auto path = std::filesystem::temp_directory_path() / (std::to_string(getpid()) + ".log");
  std::ofstream(path, std::ios::binary) << file << frames;

  std::unique_ptr<Stub> stub;
  if (Stub::Open(path, Stub::Access::kRead, &stub).ok()) {
    std::string tail;
    std::optional<uint64_t> watermark;
    if (!stub || !stub->ReadTail(Get<uint64_t>(input, 0), &tail).ok() ||
        !stub->ReadWatermark(&watermark).ok() || tail.size() > frames.size()) {
      std::abort();
    }
  }
  std::filesystem::remove(path);
  return 0;
}
